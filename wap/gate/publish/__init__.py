"""Rows reach the table and get their signal, or leave it again."""
