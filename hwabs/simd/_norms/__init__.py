"""LayerNorm's routines, which the cpu target and the simulators share."""
