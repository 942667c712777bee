"""Decides which values are sensitive, and masks them."""
