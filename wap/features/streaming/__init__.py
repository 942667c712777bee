"""Publishes each micro-batch of a stream exactly once, and completes the partitions that its watermark has passed.

Start from `stream`.
"""
