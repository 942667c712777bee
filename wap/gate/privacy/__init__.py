"""Keeps sensitive values out of everything but data files."""
