"""Defines and counts the metrics. Labels hold names from the project's files, and nothing from its data."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wap.adapters.ledger.database import ledger_url
from wap.adapters.ledger.totals import Totals, is_set_up
from wap.core.model.report import Verdict
from wap.reporting.telemetry.contracts import Project, TableConfig, table_configs

Sample = tuple[str, tuple[str, ...], float]  # a family's name, its labels from the table on, and the value
Tables = Mapping[str, TableConfig]
_HELD, _LATE = "held", "late"
_LABEL_VALUES = {"verdict": tuple(Verdict), "kind": (_HELD, _LATE)}


@dataclass(frozen=True)
class _Family:
    help: str
    label: str | None = None  # beside `table`
    from_zero: bool = True  # so that Prometheus sees the first one as an increase


_FAMILIES = {
    "table_info": _Family("A table of the project, with its contract's owner.", "owner", from_zero=False),
    "contract_broken": _Family("1 if the table's contract, or a suite that it names, cannot be read."),
    "audited_partitions_total": _Family("Verdicts given on the partitions of batches.", "verdict"),
    "shadowed_partitions_total": _Family("Verdicts given in shadow audits.", "verdict"),
    "publications_total": _Family("Publications of a batch, overrides and rechecks among them."),
    "published_rows_total": _Family("Rows of batches that were published."),
    "overrides_total": _Family("Publications in which a person overrode a verdict."),
    "rollbacks_total": _Family("Rollbacks."),
    "outside_changes_total": _Family("Times that signals were withdrawn for a change from outside wap."),
    "signalled_partitions": _Family("Partitions that have a signal."),
    "signalled_rows": _Family("Rows in the partitions that have a signal."),
    "last_signal_timestamp_seconds": _Family("When the newest signal was given.", from_zero=False),
    "write_to_signal_seconds": _Family("From write to signal, for the last batch published.", from_zero=False),
    "open_incidents": _Family("Partitions that are held, or late.", "kind"),
    "oldest_incident_age_seconds": _Family("How long the oldest open incident has been open, or 0.", "kind"),
    "undelivered_events": _Family("Events that a receiver has yet to get through.", "receiver", from_zero=False),
    "receiver_failing": _Family("1 if the last sending to a receiver failed.", "receiver", from_zero=False),
}
_COUNTED_EVENTS = {
    "batch_published": "publications_total",
    "verdict_overridden": "overrides_total",
    "rolled_back": "rollbacks_total",
    "changed_outside": "outside_changes_total",
}


class ProjectCollector(Collector):
    def __init__(self, project: Project) -> None:
        self._project = project

    def collect(self) -> Iterator[Metric]:
        tables = table_configs(self._project)
        values: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in _FAMILIES}
        for name, labels, value in (*_zeros(tables), *_from_files(tables), *self._from_ledger(tables)):
            if labels[0] in tables:
                values[name][labels] = float(value)
        for name, family in _FAMILIES.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            metric = kind(f"wap_{name}", family.help, labels=["table", *filter(None, [family.label])])
            for labels, value in values[name].items():
                metric.add_metric(labels, value)
            yield metric

    def _from_ledger(self, tables: Tables) -> Iterator[Sample]:
        ctx = next(map(self._project.context, tables), None)
        if ctx and is_set_up(ledger_url(ctx.layout)):
            totals = Totals(ctx.database())
            yield from (*_counters(totals), *_current_state(totals), *_deliveries(totals, tables))


def _zeros(tables: Tables) -> Iterator[Sample]:
    for name, family in _FAMILIES.items():
        if family.from_zero:
            others = [(str(value),) for value in _LABEL_VALUES[family.label]] if family.label else [()]
            yield from ((name, (table, *other), 0) for table in tables for other in others)


def _from_files(tables: Tables) -> Iterator[Sample]:
    for table, config in tables.items():
        yield "table_info", (table, config.owner or ""), 1
        yield "contract_broken", (table,), config.broken
        for receiver in config.receivers:
            yield "undelivered_events", (table, receiver), 0
            yield "receiver_failing", (table, receiver), 0


def _counters(totals: Totals) -> Iterator[Sample]:
    for table, shadow, verdict, count in totals.verdicts():
        yield "shadowed_partitions_total" if shadow else "audited_partitions_total", (table, verdict), count
    for table, kind, count in totals.events(_COUNTED_EVENTS.keys()):
        yield _COUNTED_EVENTS[kind], (table,), count
    for table, rows in totals.published_rows():
        yield "published_rows_total", (table,), rows


def _current_state(totals: Totals) -> Iterator[Sample]:
    for table, partitions, rows, latest in totals.signals():
        yield "signalled_partitions", (table,), partitions
        yield "signalled_rows", (table,), rows
        yield "last_signal_timestamp_seconds", (table,), latest.timestamp()
    for table, written, signalled in totals.last_batches():
        if written <= signalled:  # or it was collected, and has been written anew
            yield "write_to_signal_seconds", (table,), (signalled - written).total_seconds()
    for table, late, count, oldest in totals.open_incidents():
        labels = (table, _LATE if late else _HELD)
        yield "open_incidents", labels, count
        yield "oldest_incident_age_seconds", labels, (datetime.now(UTC) - oldest).total_seconds()


def _deliveries(totals: Totals, tables: Tables) -> Iterator[Sample]:
    """Yields each receiver's backlog and failure. One taken out of the settings keeps its cursor, but is left out."""
    followed = {(table, name): kinds for table, config in tables.items() for name, kinds in config.receivers.items()}
    waiting: Counter[tuple[str, str]] = Counter()
    for table, receiver, kind, count in totals.waiting({kind for kinds in followed.values() for kind in kinds}):
        if kind in followed.get((table, receiver), ()):
            waiting[table, receiver] += count
    yield from (("undelivered_events", labels, count) for labels, count in waiting.items())
    yield from (("receiver_failing", labels, 1) for labels in totals.failing() if labels in followed)
