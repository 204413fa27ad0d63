"""Provides helpers for files, progress bars and threads, which know nothing of CIFAR."""
