"""The first day with a table that is already there."""
