"""Spark's sessions, paths and errors, which the Spark engine and the table formats share."""
