"""A batch: one write, its partitions, and how its columns get their types."""
