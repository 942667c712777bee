"""Data types and pure functions. Nothing here knows an engine, a database or a table format."""
