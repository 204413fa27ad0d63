"""Implements the command. Each subcommand returns its result as a dict, and `main` prints it."""
