"""The staged copies of batches. They are Delta tables, whatever the format of the table that they go to."""
