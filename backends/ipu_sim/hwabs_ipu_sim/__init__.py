"""A simulated Graphcore IPU: LayerNorm planned, run tile by tile, and costed by a model."""
