"""Time budgets: run the checks that fit before publication, and the rest after it. Start from `scheduler`."""
