"""Keeps what a table that is fed by changes cannot show: its deletes, and the positions of its rows.

They lie in sealed *layers* in staging, which outlive their batches. The plan of each merge names the layers of its
partition, so they follow publications and rollbacks with no commit of their own.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa

from wap.adapters.staging.sealed import open_staged, sealed_batch
from wap.adapters.storage import store
from wap.adapters.tables.format import Snapshot
from wap.core.location import Location
from wap.core.model.batch import Mode, StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import new_publication_id
from wap.core.sql.relations import RESERVED_PREFIX, Files
from wap.gate.context import TableContext, child

LAYER = "changes-"  # starts a layer's name
DELETED = f"{RESERVED_PREFIX}deleted"


def position_column(name: str) -> str:
    """Returns the name under which a layer has a column of `order_by`."""
    return f"{RESERVED_PREFIX}at_{name.lower()}"


def new_layer(ctx: TableContext) -> Location:
    return child(ctx.staging, f"{LAYER}{new_publication_id()}")


def written_at(layer: str) -> datetime:
    return datetime.fromtimestamp(int(layer.removeprefix(LAYER)[:16], 16) / 1e9, UTC)


@dataclass(frozen=True)
class Remembered:
    """The layers of some partitions, or of all, as the table's last publications left them."""

    ctx: TableContext
    table: Snapshot | None
    keys: Collection[PartitionKey] | None = None
    _opened: dict[str, StagedRows | None] = field(default_factory=dict)

    @cached_property
    def layers(self) -> Mapping[PartitionKey, Sequence[str]]:
        """The names of each partition's layers that are still whole, oldest first."""
        return {key: [name for name in names if self.open(name)] for key, names in self._named.items()}

    @cached_property
    def lost(self) -> dict[PartitionKey, str]:
        """The partitions with a layer that was changed or removed, each with its folder."""
        named = ((key, name) for key, names in self._named.items() for name in names)
        return {key: str(self.ctx.staged(name)) for key, name in named if not self.open(name)}

    def open(self, name: str) -> StagedRows | None:
        if name not in self._opened:
            self._opened[name] = open_staged(self.ctx.staged(name))
        return self._opened[name]

    def is_sure(self, name: str) -> bool:
        """Tells whether no rollback that the ledger has lost can have taken the layer back."""
        return all(at < written_at(name) for at in self._lost_rollbacks)

    def files(self, layers: Mapping[PartitionKey, Sequence[str]]) -> list[Files]:
        """Returns the files that these partitions have in these layers, as one relation for each schema."""
        paths: dict[pa.Schema, list[Location]] = defaultdict(list)
        for key, names in layers.items():
            for rows in filter(None, map(self.open, names)):
                paths[rows.schema] += rows.relation([key]).paths
        return [Files(tuple(own), schema) for schema, own in paths.items() if own]

    def sure(self) -> list[Files]:
        """Returns what is known to have been applied."""
        return self._all(sure=True)

    def doubtful(self) -> list[Files]:
        """Returns what may have been applied, as far as a ledger that was lost or restored can tell."""
        return self._all(sure=False)

    def _all(self, *, sure: bool) -> list[Files]:
        found = {key: [name for name in names if self.is_sure(name) == sure] for key, names in self.layers.items()}
        for name, was_published in self._unknown.items():
            if (was_published and self.is_sure(name)) == sure and (rows := self.open(name)):
                for key in rows.files:
                    found.setdefault(key, []).append(name)
        return self.files(found)

    @cached_property
    def _named(self) -> Mapping[PartitionKey, Sequence[str]]:
        plans = self.ctx.ledger.versions.last_merges(self.keys, self.table.id) if self.table else {}
        return {key: plan.remembered for key, plan in plans.items() if plan.remembered}

    @cached_property
    def _lost_rollbacks(self) -> list[datetime]:
        return self.ctx.ledger.recovered.rollbacks() if self.table else []

    @cached_property
    def _unknown(self) -> dict[str, bool]:
        """The layers that only a lost ledger knew, each with whether the table's log has all of its batch."""
        if not (self.table and (logged := self.ctx.ledger.recovered.all())):
            return {}
        known, whole = self.ctx.ledger.audits.layers(), {each.batch for each in logged if each.whole}
        names = (name for name in store(self.ctx.staging).names(self.ctx.staging) if name.startswith(LAYER))
        unknown = sorted(name for name in names if name not in known and written_at(name) < logged[-1].at)
        return {name: sealed_batch(self.ctx.staged(name)) in whole for name in unknown}


def layers_in_use(ctx: TableContext, names: Collection[str]) -> set[str]:
    """Returns those of the layers that a merge, a rollback or a held batch may still need."""
    logged, known = ctx.ledger.recovered.all(), ctx.ledger.audits.layers()
    live = (name for plan in ctx.ledger.versions.last_merges(None, None).values() for name in plan.remembered)
    of_lost_ledger = (name for name in names if name not in known and logged and written_at(name) < logged[-1].at)
    return {*live, *of_lost_ledger, *ctx.ledger.audits.layers(only_staged=True), *_beneath_replacements(ctx)}


def _beneath_replacements(ctx: TableContext) -> Iterator[str]:
    """Yields the layers that a rollback to a replacement goes back to, though the merge that named them has expired."""
    for key, versions in ctx.ledger.versions.of(None).items():
        merge = None
        for entry in PartitionHistory.of(versions).versions:
            if entry.mode is Mode.MERGE:
                merge = entry
            elif merge and entry.mode in (Mode.REPLACE, Mode.ADOPT):
                plan, merge = ctx.ledger.audits.get(merge.audit, [key]).plans.get(key), None
                yield from plan.remembered if plan else ()
