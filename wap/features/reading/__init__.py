"""Lets consumers read, wait for and query the rows that are signalled.

Start from `read`. `ranges` reads a span of time, and `ask` runs a query and alerts on the quality of its rows.
"""
