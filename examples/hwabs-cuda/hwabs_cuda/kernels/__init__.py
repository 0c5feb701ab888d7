"""Triton kernels, each beside the `prepare` function that picks its tiles.

All compute in float32, and every offset is int64. A row's width is a compile-time constant: a model
has few widths, and knowing one lets Triton use 16-byte accesses. Batch sizes, bag lengths and
sequence lengths are run-time values. Loops over those use `while`, as the interpreter cannot give
`range` a run-time bound.
"""
