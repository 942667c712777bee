"""What an audit concludes, and how it is told."""
