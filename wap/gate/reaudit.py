"""Reaudit: judges the held partitions again, oldest first, and publishes those that now pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from wap.adapters.ledger import Ledger
from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey
from wap.core.model.report import Report
from wap.core.model.timeline import in_time_order
from wap.gate.audit.audit import last_parameters
from wap.gate.context import TableContext
from wap.gate.pipeline import audit_and_publish
from wap.gate.state.sync import sync_ledger
from wap.gate.validate import validate


def reaudit(ctx: TableContext) -> Iterator[Report]:
    """Audits and publishes the held partitions of each batch, and yields a report on them."""
    sync_ledger(ctx, ())
    batches = [(batch, keys, last_parameters(ctx.ledger, batch)) for batch, keys in held_batches(ctx.ledger)]
    for _, _, parameters in batches:
        validate(ctx, parameters, on_engine=False)
    for batch, keys, parameters in batches:
        yield audit_and_publish(ctx, batch, parameters, only=keys)


def held_batches(ledger: Ledger) -> list[tuple[Batch, Collection[PartitionKey]]]:
    """Returns each held batch with its held partitions, ordered by the first of those.

    A partition is left out of a batch if a later held batch would replace it.
    """
    batch = cache(ledger.batch)
    held: dict[PartitionKey, list[str]] = defaultdict(list)
    for incident in ledger.incidents.held():
        if not batch(incident.batch).mode.adds:
            held[incident.key].clear()
        held[incident.key].append(incident.batch)
    keys: dict[str, set[PartitionKey]] = defaultdict(set)
    for key in in_time_order(held):
        for id_ in held[key]:
            keys[id_].add(key)
    return [(batch(id_), own) for id_, own in keys.items()]
