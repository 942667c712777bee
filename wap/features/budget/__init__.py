"""The controller that spends a time budget: risk sets how much, and benefit for cost sets on what."""
