"""A simulator of normCE, Graphcore's LayerNorm kernel for the IPU."""
