"""A conformance report as text, as a page and as JUnit XML."""
