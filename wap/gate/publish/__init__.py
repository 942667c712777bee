"""Commits rows to the table and signals them, or takes them out again. Start reading at `publish`."""
