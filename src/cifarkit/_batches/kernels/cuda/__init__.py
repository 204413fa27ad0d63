"""The CUDA kernel, and the code that compiles, self-checks and launches it."""
