"""Implements the `cifarkit` command. Each subcommand returns a dict, which `main` prints."""
