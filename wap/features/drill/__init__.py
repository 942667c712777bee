"""Tests a contract by putting faults into a copy of published rows, and reports the results. Start from `drill`."""
