"""Describes an audit or a publication as a run. It has ended before its event is read, so no run is left open."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import InputDatasetFacet, RunFacet
from openlineage.client.generated.base_subset_dataset import (
    InputSubsetInputDatasetFacet,
    OutputSubsetOutputDatasetFacet,
)
from openlineage.client.generated.dataset_version_dataset import DatasetVersionDatasetFacet
from openlineage.client.generated.error_message_run import ErrorMessageRunFacet
from openlineage.client.generated.output_statistics_output_dataset import OutputStatisticsOutputDatasetFacet
from openlineage.client.uuid import generate_static_uuid

from wap.adapters.ledger.events import Event
from wap.core.model.audit import Audit
from wap.core.model.batch import ADOPTED, Batch, Mode
from wap.core.model.words import counted
from wap.gate.context import TableContext
from wap.reporting.receivers.openlineage import PRODUCER, quality
from wap.reporting.receivers.openlineage.datasets import subset, table_facets, table_name, upstream


@dataclass(frozen=True)
class _Work:
    id: str
    began: datetime
    facts: dict[str, Any]
    inputs: list[InputDataset]
    outputs: list[OutputDataset] = field(default_factory=list)
    failure: str | None = None


def run_events(ctx: TableContext, event: Event, namespace: str, job_name: str, *, is_audit: bool) -> list[RunEvent]:
    """Returns the run's start and end, which have the same id however often they are sent."""
    work = (_audited if is_audit else _published)(ctx, event, namespace)
    if work is None:
        return []
    job = Job(namespace, f"{ctx.name}.{job_name}")
    facets: dict[str, Any] = {"wap_run": RunFacet(producer=PRODUCER).with_additional_properties(**work.facts)}
    start = RunEvent(
        eventTime=min(work.began, event.at).isoformat(),
        eventType=RunState.START,
        run=Run(work.id, dict(facets)),
        job=job,
        inputs=[InputDataset(each.namespace, each.name) for each in work.inputs],
        outputs=[OutputDataset(each.namespace, each.name) for each in work.outputs],
        producer=PRODUCER,
    )
    if work.failure:
        facets["errorMessage"] = ErrorMessageRunFacet(work.failure, "python", producer=PRODUCER)
    end = RunEvent(
        eventTime=event.at.isoformat(),
        eventType=RunState.FAIL if work.failure else RunState.COMPLETE,
        run=Run(work.id, facets),
        job=job,
        inputs=work.inputs,
        outputs=work.outputs,
        producer=PRODUCER,
    )
    return [start, end]


def _audited(ctx: TableContext, event: Event, namespace: str) -> _Work | None:
    """Describes an audit. The table is an input, as that is where OpenLineage keeps the quality facets."""
    ledger, shadow = ctx.ledger, event.kind == "shadow_audited"
    batch = None if shadow else ledger.batches.find(event.details["batch"])
    if batch and batch.folder == ADOPTED:  # nothing was checked
        return None
    audit, held = ledger.audits.get(event.details["id"]), event.details["held"]
    facets: dict[str, InputDatasetFacet] = {"dataQualityAssertions": quality.assertions(audit)}
    if metrics := quality.metrics(ledger.profiles.of(audit.id), ctx.contract):
        facets["dataQualityMetrics"] = metrics
    if partitions := subset(audit.partitions):
        facets["subset"] = InputSubsetInputDatasetFacet(partitions, producer=PRODUCER)
    # With no schema: a held batch's columns are not the table's.
    table = InputDataset(*table_name(ctx, namespace), facets, facets=table_facets(ctx, namespace, None))
    others = [e for e in upstream(ctx, namespace, batch) if (e.namespace, e.name) != (table.namespace, table.name)]
    facts = {"batch": batch and batch.id, "partitions": len(audit.partitions), "held": held}
    failure = f"{held:,} of {counted(len(audit.partitions), 'partition')} {'failed in shadow' if shadow else 'held'}"
    return _Work(_audit_run(audit), audit.at, facts, [table, *others], failure=failure if held else None)


def _published(ctx: TableContext, event: Event, namespace: str) -> _Work:
    ledger = ctx.ledger
    publication = ledger.publications.get(event.details["publication"])
    batch, decision = ledger.batches.find(publication.batch), publication.decision
    facts = {"batch": batch and batch.id, "partitions": len(publication.keys), "mode": publication.mode.value}
    if decision:
        facts |= {"decidedBy": decision.by or None, "reason": decision.reason or None}
    rows, inputs = sum(change.rows for change in publication.changes.values()), []
    if publication.mode not in (Mode.ROLLBACK, Mode.ADOPT):
        audit = ledger.audits.get(publication.audit, publication.keys if publication.mode.adds else ())
        rows = _added(audit, batch) if publication.mode.adds else rows
        facts["auditRunId"], inputs = _audit_run(audit), upstream(ctx, namespace, batch)
    described = table_facets(ctx, namespace, batch.schema if batch else None)
    if (version := event.details["version"]) is not None:
        described["version"] = DatasetVersionDatasetFacet(str(version), producer=PRODUCER)
    written: dict[str, Any] = {"outputStatistics": OutputStatisticsOutputDatasetFacet(rowCount=rows, producer=PRODUCER)}
    if partitions := subset(publication.keys):
        written["outputSubset"] = OutputSubsetOutputDatasetFacet(partitions, producer=PRODUCER)
    table = OutputDataset(*table_name(ctx, namespace), written, facets=described)
    id_ = str(generate_static_uuid(event.at, publication.id.encode()))
    return _Work(id_, ledger.publications.intended_at(publication.id), facts, inputs, [table])


def _added(audit: Audit, batch: Batch | None) -> int:
    if audit.mode is not Mode.MERGE:
        return sum(plan.rows - plan.found for plan in audit.plans.values())
    # The verdict on a batch of no rows counts the partition's own.
    return sum(map(audit.kept, audit.partitions)) if batch and batch.rows else 0


def _audit_run(audit: Audit) -> str:
    return str(generate_static_uuid(audit.at, audit.id.encode()))
