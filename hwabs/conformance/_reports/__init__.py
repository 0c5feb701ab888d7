"""What a run finds, as data."""
