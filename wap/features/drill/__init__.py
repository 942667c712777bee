"""Tests a contract by putting faults into a copy of real rows."""
