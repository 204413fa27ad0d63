"""The kernel in NumPy. It defines each instruction's result, and is the fallback for C."""
