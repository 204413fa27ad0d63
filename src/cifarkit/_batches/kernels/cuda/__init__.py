"""The kernel for NVIDIA GPUs, and what compiles, checks and launches it."""
