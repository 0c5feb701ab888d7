"""The normalising ops: layer_norm, norm_ce and normalize."""
