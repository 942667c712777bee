"""Finds the errors in some rows, and searches for the recipe that leaves them at their best."""
