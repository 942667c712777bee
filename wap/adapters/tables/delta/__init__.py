"""Delta Lake: reads tables through delta-rs, and commits by linking files or through Spark."""
