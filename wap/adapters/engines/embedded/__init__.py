"""The embedded engine: DuckDB and Arrow, with no JVM."""
