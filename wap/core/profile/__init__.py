"""A partition's statistics, and the anomaly checks that judge them against its history."""
