"""Joins sources, formats, verification and the cache into the public functions."""
