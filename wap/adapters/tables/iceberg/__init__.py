"""Apache Iceberg as a table format, through PyIceberg."""
