"""segsum: the decay matrix of state-space models such as Mamba-2."""
