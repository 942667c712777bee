"""Finds the errors in a source's rows, and searches for the recipe that best corrects them. Start from `clean`."""
