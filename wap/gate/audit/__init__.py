"""Gives each partition of a batch a verdict. Start reading at `audit`, then `judge`."""
