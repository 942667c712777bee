"""Runs recipes on staged rows, and plugs a table's standing recipe into the gate. Start from `transform`."""
