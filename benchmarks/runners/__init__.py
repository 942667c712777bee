"""One module for each contestant."""
