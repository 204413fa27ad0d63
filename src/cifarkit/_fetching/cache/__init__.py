"""Keeps verified data in a cache on disk, for any number of processes."""
