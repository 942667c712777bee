"""A source becomes a batch."""
