"""The built-in ops' conformance cases, imported only when the suite runs."""
