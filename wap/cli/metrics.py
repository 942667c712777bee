"""The command that prints the metrics."""

from typing import Any

from wap.cli.app import Call, command
from wap.cli.output import Output


@command
def metrics(call: Call) -> Output:
    """Print every table's metrics in Prometheus's text format, as for node_exporter's textfile collector."""
    from prometheus_client.parser import text_string_to_metric_families

    from wap.reporting.telemetry import exposition

    text = exposition(call.open()).decode()

    def samples() -> list[dict[str, Any]]:
        found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return [{"name": each.name, "labels": each.labels, "value": each.value} for each in found]

    return Output(samples, lambda: text.removesuffix("\n"))
