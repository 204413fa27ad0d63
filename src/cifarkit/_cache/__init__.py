"""The cache, which keeps verified data on disk for any number of processes."""
