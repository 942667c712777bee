"""What every step works with: one table's contract, its engine and its ledger."""

import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.engines.gx import GxRunner
from wap.adapters.ledger import Ledger
from wap.adapters.ledger.database import Database, is_created, ledger_url
from wap.adapters.staging.sealed import open_contents
from wap.adapters.storage import store
from wap.adapters.tables.format import Snapshot, TableFormat
from wap.adapters.tables.opening import open_table
from wap.core.contract.model import Contract
from wap.core.contract.project import Layout, ResolvedContract
from wap.core.errors import ServiceError, UsageError, WapError
from wap.core.location import Location
from wap.core.model.batch import SCRATCH, Batch, Contents
from wap.core.schema_path import IN_SCHEMA, SchemaPath
from wap.gate.extensions import BatchTransform, Extensions

ATTEMPTS = 50  # each lost race means that another writer got through, so only a flood of them uses these up


@dataclass(frozen=True)
class TableContext:
    """One table, as one call sees it. The call reads the contract once, and the next call sees any change."""

    layout: Layout
    name: str
    engine: Engine
    database: Callable[[], Database]
    extensions: Extensions
    beside: dict[str, "TableContext"] = field(default_factory=dict, repr=False, compare=False)  # other tables, by name

    @cached_property
    def resolved(self) -> ResolvedContract:
        """The contract with its suites and its recipe."""
        return self.layout.resolve(self.name)

    @cached_property
    def contract(self) -> Contract:
        """The contract without its suites, which consumers do not need."""
        return self.resolved.contract if "resolved" in vars(self) else self.layout.contract(self.name)

    @cached_property
    def transform(self) -> BatchTransform:
        return self.extensions.transform(self)

    def forget_transform(self) -> None:
        """Drops the cached transform, for a call that has just changed it."""
        vars(self).pop("transform", None)

    @cached_property
    def table(self) -> TableFormat[Any]:
        return open_table(self.layout, self.name, self.contract, self.engine.spark, lambda: self.ledger.writer)

    @property
    def is_reachable(self) -> bool:
        """Whether this engine can find the table. Only Spark can find one in Spark's catalog."""
        return bool(self.engine.spark) or not self.layout.spark_name(self.contract)

    def snapshot(self) -> Snapshot | None:
        snapshot: Snapshot | None = self.table.snapshot()
        return snapshot

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.database(), self.name)

    @property
    def has_ledger(self) -> bool:
        return is_created(ledger_url(self.layout))

    def too_many_races(self) -> ServiceError:
        """Returns the error for a call that has lost `ATTEMPTS` races."""
        return ServiceError(f"Other writers kept changing {self.name}. Repeat the call.")

    @cached_property
    def gx(self) -> GxRunner:
        return GxRunner(self.layout.root, self.layout.settings.plugins, self.engine)

    def other(self, table: str) -> "TableContext":
        """Returns the same call's context for another table."""
        if table == self.name:
            return self
        return self.beside.setdefault(table, replace(self, name=table))

    def with_contract(self, resolved: ResolvedContract) -> "TableContext":
        """Returns a copy that uses another contract."""
        changed = replace(self)
        vars(changed)["resolved"] = resolved
        return changed

    def known_schema(self) -> pa.Schema:
        """Returns the table's columns or, before it has any, the last batch's."""
        if self.is_reachable and (table := self.snapshot()) and table.schema:
            return table.schema
        return next((batch.schema for batch in self.ledger.batches.recent(1)), pa.schema([]))

    def contents(self, batch: Batch) -> Contents | None:
        """Opens a batch's staged rows. Returns None unless every row that was written is still there."""
        return open_contents(self.folder(batch), batch)

    def folder(self, batch: Batch) -> Location:
        """Returns a batch's folder, which stays where it was staged."""
        return self.staged(batch.folder)

    def staged(self, name: str) -> Location:
        """Returns the folder of that name in staging."""
        in_schema = name.endswith(IN_SCHEMA) and self.contract.table  # with no `table`, its rows are lost
        return (self.staging_schema if in_schema else self.staging_folder) / name

    @property
    def staging(self) -> Location:
        """Where new batches and temporary rows go."""
        return self.staging_schema if self.table.is_by_name else self.staging_folder

    @property
    def staging_folder(self) -> Location:
        return self.layout.staging(self.name)

    @cached_property
    def staging_schema(self) -> SchemaPath:
        if not (self.engine.spark and (listed := self.layout.spark_name(self.contract))):
            raise UsageError(f"A batch of {self.name} is staged in a catalog's schema. Use --engine spark.")
        from wap.adapters.staging.schema.store import staging_schema

        return staging_schema(self.layout, self.engine.spark, listed)


def child(parent: Location, name: str) -> Location:
    """Returns a new folder, with a name that tells whether it is in a schema."""
    return parent / (name + IN_SCHEMA if isinstance(parent, SchemaPath) else name)


@contextmanager
def scratch(shared: Location | None) -> Iterator[Location]:
    """Yields a temporary folder: inside `shared`, which every Spark executor can reach, or else on this machine."""
    folder = Path(tempfile.mkdtemp(prefix="wap-")) if shared is None else child(shared, f"{SCRATCH}-{uuid.uuid4().hex}")
    try:
        yield folder
    finally:
        clear(folder)


def clear(folder: Location) -> None:
    """Removes a folder if it can. The rest is left to gc, so that the call's own outcome is the one reported."""
    with suppress(OSError, WapError):
        store(folder).remove(folder)
