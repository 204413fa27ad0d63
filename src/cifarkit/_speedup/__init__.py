"""Runs unchanged scripts: their torchvision pipelines, with torchvision's bits, and their data."""
