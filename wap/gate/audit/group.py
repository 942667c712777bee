"""Batches of several tables that pass or are held together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from wap.core.errors import UsageError
from wap.core.model.batch import Batch
from wap.gate.context import TableContext
from wap.gate.validate import tables_read

Members = list[tuple[TableContext, Batch]]


def group_of(ctx: TableContext, batch: Batch) -> Members:
    """Returns the members of a batch's group in the order of their audits, or none if it stands alone."""
    contexts = in_reference_order([ctx.other(table) for table in batch.group])
    return [(own, batch if own is ctx else own.ledger.batch(batch.group[own.name])) for own in contexts]


def audits_beside(ctx: TableContext, batch: Batch) -> dict[str, str | None]:
    """Returns the id of the last audit of each group member that the batch's checks read."""
    members = tables_read(ctx) & batch.group.keys() if batch.group else ()
    latest = {table: ctx.other(table).ledger.audits.latest(batch.group[table], only=()) for table in members}
    return {table: audit.id if audit else None for table, audit in latest.items()}


def bind(members: Sequence[tuple[TableContext, Batch]]) -> Members:
    """Records these batches as one group, and returns them with that group set."""
    group: Mapping[str, str] = {batch.table: batch.id for _, batch in members}
    members[0][0].ledger.batches.bind(group)
    return [(ctx, replace(batch, group=group)) for ctx, batch in members]


def in_reference_order(contexts: Sequence[TableContext]) -> list[TableContext]:
    """Sorts tables so that each follows those that it refers to, as it is checked against their candidates."""
    named = {ctx.name: ctx for ctx in contexts}
    targets = {table: tables_read(own) & named.keys() for table, own in named.items()}
    try:
        return [named[table] for table in TopologicalSorter(targets).static_order()]
    except CycleError as error:
        raise UsageError(
            f"The tables refer to each other in a circle ({', '.join(error.args[1])}), so none can be audited first. "
            "Take one reference out, or publish them apart."
        ) from None
