"""What to do about an incident: the policy, the plans that it rules on, and what is learnt from their outcomes."""
