"""The streaming sink: under SIGKILL, and its latency."""
