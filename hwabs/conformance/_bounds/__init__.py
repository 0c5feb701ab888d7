"""The bound of an op that gives none. docs/bounds.md describes it."""
