"""The kernel in NumPy. It defines each instruction's result, and stands in for the C one."""
