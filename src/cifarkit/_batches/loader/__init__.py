"""Turns a dataset and a compiled pipeline into batches: the loader, its threads and kernels."""
