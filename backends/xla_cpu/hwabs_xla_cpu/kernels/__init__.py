"""The Numba kernels of the `cpu` target. Each covers a range of rows; threads are outside them."""
