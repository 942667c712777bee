"""Decides what a replacement does to the partitions beside its own: it empties them, leaves them, or is held."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from wap.adapters.ledger import Ledger
from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import SMALLEST_REPLACEMENT, left_behind, narrower_than_scope, partly_replaced, too_few_rows
from wap.core.contract.model import Contract
from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.report import CheckResult
from wap.gate.audit.in_place import table_rows
from wap.gate.context import TableContext
from wap.gate.state.row_counts import rows_present
from wap.gate.state.sync import TableState


def scope_columns(contract: Contract, batch: Batch) -> Collection[str] | None:
    """Returns the columns whose values a replacement covers, or None if it covers each partition alone."""
    stated = contract.replace_by if contract.replace_by is not None else [*batch.selection.allowed] or None
    return None if stated is None or len(stated) == len(contract.partition_by) else {name.lower() for name in stated}


def scope_of(key: PartitionKey, columns: Collection[str]) -> PartitionKey:
    return PartitionKey(tuple(part for part in key.parts if part[0].lower() in columns))


def guarded_from_shrinking(contract: Contract, batch: Batch, keys: Iterable[PartitionKey]) -> set[PartitionKey]:
    """Returns the partitions that may not shrink by half. Under `replace_by` a whole scope is weighed instead."""
    by_scope = contract.replace_by is not None and scope_columns(contract, batch) is not None
    return set() if by_scope else set(keys) - batch.declared


def neighbours(
    ctx: TableContext, table: Snapshot | None, keys: Collection[PartitionKey], columns: Collection[str]
) -> list[PartitionKey]:
    """Returns the table's other partitions in the scopes of these."""
    if table is None or not table.schema or not any(map(table.could_have, keys)):
        return []
    scopes, laid_out = {scope_of(key, columns) for key in keys}, table.is_laid_out_by(ctx.contract.partition_by)
    present = table.files if laid_out else table_rows(ctx, table).files
    return in_order(key for key in present.keys() - set(keys) if scope_of(key, columns) in scopes)


def close_replaced(ledger: Ledger, contract: Contract, batch: Batch, published: Collection[PartitionKey]) -> None:
    """Closes older batches' incidents in the scopes that a batch has replaced, also on partitions that it lacks."""
    columns = scope_columns(contract, batch)
    if batch.mode.adds or columns is None or contract.replace_by is None:
        return
    scopes = {scope_of(key, columns) for key in published}
    inside = [each for each in ledger.incidents.held() if scope_of(each.key, columns) in scopes]
    if older := [each.id for each in inside if ledger.batch(each.batch).position < batch.position]:
        ledger.incidents.close(older, f"batch {batch.id} was published")


@dataclass(frozen=True)
class Scopes:
    """A replacement's partitions and their neighbours, grouped by the values that it covers."""

    ctx: TableContext
    batch: Batch
    state: TableState
    columns: Collection[str]
    sent: Mapping[PartitionKey, int]  # the batch's rows
    others: Collection[PartitionKey]
    published: Collection[PartitionKey]

    def bundles(self) -> Iterator[list[PartitionKey]]:
        """Yields the partitions that are replaced together: the batch's own, and those that it empties."""
        if self.ctx.contract.replace_by is not None:
            yield from ([*own, *others] for _, own, others in self._each())

    def objections(self) -> Iterator[tuple[PartitionKey, CheckResult]]:
        for scope, own, others in self._each():
            if result := self._objection(scope, own, others):
                yield from ((key, result) for key in own if key not in self.published)
            elif self.ctx.contract.replace_by is None:
                yield from self._left_out_by_newer(scope, own)

    def _left_out_by_newer(
        self, scope: PartitionKey, own: list[PartitionKey]
    ) -> Iterator[tuple[PartitionKey, CheckResult]]:
        """Yields the partitions that would come back into a scope that a newer batch has declared and replaced."""
        contract = self.ctx.contract
        newer = {key: entry.batch for key in own if (entry := self.state.history(key).superseding(self.batch))}
        if whole := next((id_ for id_ in newer.values() if scope_columns(contract, self.ctx.ledger.batch(id_))), None):
            result = partly_replaced(scope, whole, contract.partition_by)
            yield from ((key, result) for key in own if key not in newer and key not in self.published)

    def _objection(
        self, scope: PartitionKey, own: list[PartitionKey], others: list[PartitionKey]
    ) -> CheckResult | None:
        contract, declared = self.ctx.contract, {name.lower() for name in self.batch.selection.allowed}
        if contract.replace_by is None:
            return left_behind(scope, others, contract.partition_by) if others else None
        if others and not declared <= set(self.columns):
            return narrower_than_scope(scope, others)
        if declared >= set(self.columns) and declared:
            return None
        present = rows_present(self.ctx.engine, self.state.snapshot, [*own, *others], self.state.signals)
        rows, replaced = sum(self.sent[key] for key in own), sum(present.values())
        return too_few_rows(rows, replaced) if rows < replaced * SMALLEST_REPLACEMENT else None

    def _each(self) -> Iterator[tuple[PartitionKey, list[PartitionKey], list[PartitionKey]]]:
        own: dict[PartitionKey, list[PartitionKey]] = defaultdict(list)
        others: dict[PartitionKey, list[PartitionKey]] = defaultdict(list)
        for keys, found in ((self.sent, own), (self.others, others)):
            for key in keys:
                found[scope_of(key, self.columns)].append(key)
        for scope, keys in own.items():
            yield scope, keys, [key for key in others[scope] if not self._came_later(key, keys)]

    def _came_later(self, other: PartitionKey, own: Collection[PartitionKey]) -> bool:
        """Tells whether late rows were added to `other` after the batch went in. A retry must not wipe them out."""
        last = self.state.history(other).last
        went_in = (self.state.history(key).since_replacement[-1] for key in own if key in self.published)
        return bool(last and last.mode.adds and any(entry.at < last.at for entry in went_in))
