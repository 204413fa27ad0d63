"""Turns a pipeline of steps into instructions. Only this folder draws; kernels only execute."""
