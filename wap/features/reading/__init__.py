"""Consumers read and query what is signalled."""
