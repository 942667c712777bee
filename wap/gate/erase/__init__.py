"""Erases rows from a table and from every copy that wap keeps. Start reading at `erase`."""
