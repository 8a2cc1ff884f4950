"""Explained values, and their file."""
