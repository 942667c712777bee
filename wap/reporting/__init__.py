"""Gathers what the ledger knows, for the command, the page and the receivers."""
