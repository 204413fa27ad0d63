"""Runs the C kernel on PIL images and tensors, with torch's RNG. Every front end builds on this."""
