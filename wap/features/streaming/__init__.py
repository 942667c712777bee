"""Micro-batches go through the gate exactly once."""
