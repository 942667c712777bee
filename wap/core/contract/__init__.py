"""What a project states: its settings, and each table's contract and suites."""
