"""The thread pool, which runs in compiled code."""
