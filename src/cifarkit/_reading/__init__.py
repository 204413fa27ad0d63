"""Reads, verifies and writes copies of a dataset, in any of the usual formats."""
