"""Code that Numba compiles. It is imported only when the disk cache lacks a handler."""
