"""Decides which files in a folder or archive form one copy of a dataset."""
