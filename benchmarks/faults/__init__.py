"""Faults for scoring the anomaly checks and the diagnosis. Those in `sealed` are kept out of all tuning."""
