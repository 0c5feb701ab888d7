"""Arrays of PyTorch and JAX as NumPy views, and results as arrays of theirs."""
