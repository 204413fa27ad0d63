"""Rebuilds the published files of the python edition, byte for byte, from the official data."""
