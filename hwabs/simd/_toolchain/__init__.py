"""What compiles a Python function to machine code: Numba, LLVM and a disk cache."""
