"""A project's metrics for Prometheus. They are counted from the ledger at each scrape, so a restart resets none."""

from prometheus_client import CollectorRegistry, generate_latest

from wap.reporting.telemetry.contracts import Project
from wap.reporting.telemetry.metrics import ProjectCollector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(project: Project) -> bytes:
    """Returns the metrics in Prometheus's text format. Raises a WapError if the ledger cannot be read."""
    registry = CollectorRegistry()
    registry.register(ProjectCollector(project))
    return generate_latest(registry)
