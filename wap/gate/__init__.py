"""Writes, audits and publishes. Start reading at `pipeline`."""
