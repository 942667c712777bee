"""Reads a table and its ledger records together, and keeps the two in step."""
