"""Turns a dataset into batches: `transforms` describes the work, `kernels` does it, and `loader`
decides which samples go into which batch."""
