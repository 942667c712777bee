"""People's feedback on incidents, the repair policy, the anomaly baseline, and masking. Start from `feedback`."""
