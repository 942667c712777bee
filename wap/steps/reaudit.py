"""Reaudit: judges the held partitions again, oldest first, and publishes those that now pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from wap.batch.model import Batch
from wap.batch.partition import PartitionKey
from wap.profile.timeline import in_time_order
from wap.steps.audit import audit
from wap.steps.publish import publish
from wap.steps.reconcile import catch_up, report_on
from wap.steps.validate import validate
from wap.steps.workspace import Workspace
from wap.verdict.report import Report


def reaudit(workspace: Workspace) -> Iterator[Report]:
    """A report on the held partitions of each batch."""
    catch_up(workspace)
    batches = [(batch, keys, _parameters(workspace, batch)) for batch, keys in held_batches(workspace)]
    for _, _, parameters in batches:
        validate(workspace, parameters, on_engine=False)
    for batch, keys, parameters in batches:
        audited = audit(workspace, batch, parameters, to_publish=keys)
        report = report_on(workspace, publish(workspace, batch, audited, only=keys))
        yield replace(report, partitions=tuple(p for p in report.partitions if p.key in keys))


def held_batches(workspace: Workspace) -> list[tuple[Batch, Collection[PartitionKey]]]:
    """In the order of their first held partitions. Of a partition that is held twice, the later batch counts."""
    newest = {incident.key: incident.batch for incident in workspace.ledger.incidents.open(by_batch=True)}
    keys: dict[str, set[PartitionKey]] = defaultdict(set)
    for key in in_time_order(newest):
        keys[newest[key]].add(key)
    return [(workspace.batch(id_), held) for id_, held in keys.items()]


def _parameters(workspace: Workspace, batch: Batch) -> dict[str, object]:
    earlier = workspace.ledger.audits.latest(batch.id)
    return dict(earlier.parameters) if earlier else {}
