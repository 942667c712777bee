"""A batch gets a verdict for each partition."""
