"""Stages a source as a batch. Start reading at `write`."""
