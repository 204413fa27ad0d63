"""Executes draw programs and instructions: in NumPy, in C and in CUDA, all with the same bits."""
