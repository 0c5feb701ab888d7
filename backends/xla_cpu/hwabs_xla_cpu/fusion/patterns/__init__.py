"""The built-in patterns: a lookup, a pooling, and the chain of both."""
