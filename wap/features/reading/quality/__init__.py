"""Traces a query to its columns and rows, and defines what can be wrong with them. Start from `tracing`."""
