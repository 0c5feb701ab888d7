"""Pointers, vectors and their arithmetic."""
