"""Drafts a contract and a suite from what a table's columns are called and what they hold. Start from `suggest`."""
