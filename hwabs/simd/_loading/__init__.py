"""Giving a kernel an entry point, and loading its machine code into this process."""
