"""Held partitions are mended under a policy."""
