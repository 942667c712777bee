"""What every step works with: one table's terms, its engine and its ledger."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from wap.batch.model import SCRATCH, Batch
from wap.contract.model import Contract
from wap.contract.project import Layout, Terms
from wap.engines import Engine
from wap.engines.delegate import Delegate
from wap.errors import UsageError
from wap.lake.link import LinkCommitter
from wap.lake.snapshot import Snapshot
from wap.ledger import Ledger
from wap.ledger.database import Database, is_created, ledger_url


@dataclass(frozen=True)
class Workspace:
    """Lives for one call, so that the call sees one version of the contract, and the next sees any change."""

    layout: Layout
    table: str
    engine: Engine
    database: Callable[[], Database]

    @cached_property
    def terms(self) -> Terms:
        return self.layout.terms(self.table)

    @cached_property
    def contract(self) -> Contract:
        """Without its suites, which consumers do not need."""
        return self.terms.contract if "terms" in vars(self) else self.layout.contract(self.table)

    @cached_property
    def location(self) -> Path:
        return self.layout.location(self.table, self.contract)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.database(), self.table)

    @property
    def has_ledger(self) -> bool:
        return is_created(ledger_url(self.layout))

    @cached_property
    def committer(self) -> LinkCommitter:
        return LinkCommitter(self.location, self.ledger.writer)

    @cached_property
    def delegate(self) -> Delegate:
        return Delegate(self.layout.root, self.layout.settings.plugins, self.engine)

    def other(self, table: str) -> "Workspace":
        return replace(self, table=table)

    def under(self, terms: Terms) -> "Workspace":
        """As it would be with another contract."""
        changed = replace(self)
        vars(changed)["terms"] = terms
        return changed

    def known_schema(self) -> pa.Schema:
        """The table's columns or, before it has any, the last batch's."""
        if (table := Snapshot.latest(self.location)) and table.schema:
            return table.schema
        return next((batch.schema for batch in self.ledger.batches.recent(1)), pa.schema([]))

    def batch(self, id_: str) -> Batch:
        if batch := self.ledger.batches.find(id_):
            return batch
        recent = ", ".join(batch.id for batch in self.ledger.batches.recent(3))
        advice = f"Its latest are {recent}." if recent else f"Stage one with: wap write {self.table} SOURCE"
        raise UsageError(f"{self.table} has no batch {id_}. {advice}")

    def folder(self, batch: Batch) -> Path:
        return self.layout.staging(self.table) / batch.folder


@contextmanager
def scratch(batch_folder: Path) -> Iterator[Path]:
    """A place for passing results that every Spark executor can reach, unlike the driver's temporary folder."""
    folder = batch_folder / f"{SCRATCH}-{uuid.uuid4().hex}"
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
