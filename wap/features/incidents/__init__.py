"""What people decide about incidents: the repair policy, their feedback, and what counts as normal."""
