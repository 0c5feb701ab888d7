"""One case on one kernel: the calls that are made, and what their results must be."""
