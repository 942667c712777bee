"""Spark SQL, the one language in which wap states checks, casts and profiles."""
