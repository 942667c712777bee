"""What the ledger knows, gathered for the command and the page."""
