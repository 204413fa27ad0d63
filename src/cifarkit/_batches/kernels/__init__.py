"""Executes draw programs and instructions: in NumPy, in C and in CUDA, with identical results."""
