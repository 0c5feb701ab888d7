"""From a Python function to machine code in this process, by way of Numba and a disk cache."""
