"""Ranks the causes of a held partition, and proposes fixes. Start from `outside_causes`, which calls `diagnose`."""
