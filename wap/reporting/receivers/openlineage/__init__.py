"""The code that needs the OpenLineage client, which is an optional extra and slow to import."""

from importlib.metadata import version

PRODUCER = f"urn:lakehouse-wap:{version('lakehouse-wap')}"
