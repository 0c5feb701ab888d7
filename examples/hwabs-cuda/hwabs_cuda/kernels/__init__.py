"""Triton kernels, each beside the `prepare` function that picks its tiles.

All compute in float32, and divide with `div_rn`, as a card's `/` is approximate. Offsets are int64.

A row's width is a compile-time constant: a model has few widths, and knowing one lets Triton use
16-byte accesses. Batch sizes, bag lengths and sequence lengths are run-time values. Loops over
those use `while`, as the interpreter cannot give `range` a run-time bound.
"""
