"""Soft checks wait where time is short, and are settled later."""
