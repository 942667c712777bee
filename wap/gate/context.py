"""What every step works with: one table's terms, its engine and its ledger."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.engines.gx import GxRunner
from wap.adapters.ledger import Ledger
from wap.adapters.ledger.database import Database, is_created, ledger_url
from wap.adapters.staging.sealed import open_contents
from wap.adapters.storage import store
from wap.adapters.tables.delta.committer import Rewriter, last_number
from wap.adapters.tables.delta.demands import require_writable, why_not_linkable
from wap.adapters.tables.delta.destination import Destination
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.adapters.tables.delta.writers import last_writer
from wap.core.contract.model import Contract
from wap.core.contract.project import Layout, ResolvedContract
from wap.core.errors import ServiceError, UsageError, WapError
from wap.core.location import Location
from wap.core.model.batch import SCRATCH, Batch, Contents
from wap.gate.extensions import BatchTransform, Extensions

ATTEMPTS = 50  # each lost race means that another writer got through, so only a flood of them uses these up


@dataclass(frozen=True)
class TableContext:
    """Lives for one call, so that the call sees one version of the contract, and the next sees any change."""

    layout: Layout
    name: str
    engine: Engine
    database: Callable[[], Database]
    extensions: Extensions
    beside: dict[str, "TableContext"] = field(
        default_factory=dict, repr=False, compare=False
    )  # the call's other tables

    @cached_property
    def resolved(self) -> ResolvedContract:
        return self.layout.resolve(self.name)

    @cached_property
    def contract(self) -> Contract:
        """Without its suites, which consumers do not need."""
        return self.resolved.contract if "resolved" in vars(self) else self.layout.contract(self.name)

    @cached_property
    def transform(self) -> BatchTransform:
        return self.extensions.transform(self)

    def forget_transform(self) -> None:
        """Has the transform built again, for the call that has just changed it."""
        vars(self).pop("transform", None)

    @cached_property
    def destination(self) -> Destination:
        if name := self.layout.catalog_name(self.contract):
            return Destination(name, lambda: self._in_catalog(name, create=False), self.contract.writer_timezone)
        location = self.layout.location(self.name, self.contract)
        return Destination(str(location), lambda: location, self.contract.writer_timezone)

    def snapshot(self) -> Snapshot | None:
        return self.destination.latest()

    def created_location(self) -> Location:
        """A catalog gives a table a place only by creating it."""
        location = self.destination.location or self._in_catalog(str(self.destination), create=True)
        assert location is not None
        return location

    def _in_catalog(self, name: str, *, create: bool) -> Location | None:
        if (uri := self.engine.locate(name, create=create)) is None:
            return None
        # Hadoop spells a local path as file:/folder, and does not escape it.
        return self.layout.locate(uri.removeprefix("file://").removeprefix("file:"))

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.database(), self.name)

    @property
    def has_ledger(self) -> bool:
        return is_created(ledger_url(self.layout))

    def rewriter(self, table: Snapshot | None, partition_by: Sequence[str]) -> Rewriter | None:
        """None where files can be linked into the table."""
        if table:
            require_writable(table)
        demands = why_not_linkable(table, partition_by)
        return self.engine.rewriter(table.location, self.ledger.writer, demands) if table and demands else None

    def require_publishable(self, table: Snapshot | None) -> None:
        location, columns = self.destination.location, self.contract.partition_by
        if isinstance(location, Path) and location.is_file():
            raise UsageError(f"{location} is a file, not a table's folder. Give the contract another location.")
        self.require_own(table)
        signalled = self.ledger.signals.columns() if table else None
        if signalled is not None and {name.lower() for name in signalled} != {name.lower() for name in columns}:
            raise UsageError(
                f"The signals of {self.name} are partitioned by [{', '.join(signalled)}], and the contract says "
                f"[{', '.join(columns)}]. Make partition_by match, or give another location."
            )
        self.rewriter(table, columns)

    def other_writer(self, table: Snapshot | None) -> str | None:
        """Returns the ledger that last committed to the table, where that is not this one."""
        writer = last_writer(table) if table else None
        return None if writer == self.ledger.writer else writer

    def require_own(self, table: Snapshot | None) -> None:
        if writer := self.other_writer(table):
            raise UsageError(
                f"Another ledger publishes the table at {self.destination} ({writer}). If that is another project's, "
                "give this contract a location of its own. If this project's ledger was lost, it is behind the table: "
                f"restore it, or take the table over with: wap adopt {self.name}"
            )

    def next_sequence(self, last: int, table: Snapshot | None) -> int:
        """The table's number is ahead only where the ledger was restored from a backup."""
        return max(last, last_number(table, self.ledger.writer)) + 1

    def overrun(self) -> ServiceError:
        return ServiceError(f"Other writers kept changing {self.name}. Repeat the call.")

    @cached_property
    def delegate(self) -> GxRunner:
        return GxRunner(self.layout.root, self.layout.settings.plugins, self.engine)

    def other(self, table: str) -> "TableContext":
        if table == self.name:
            return self
        return self.beside.setdefault(table, replace(self, name=table))

    def under(self, resolved: ResolvedContract) -> "TableContext":
        """As it would be with another contract."""
        changed = replace(self)
        vars(changed)["resolved"] = resolved
        return changed

    def known_schema(self) -> pa.Schema:
        """The table's columns or, before it has any, the last batch's."""
        if (table := self.snapshot()) and table.schema:
            return table.schema
        return next((batch.schema for batch in self.ledger.batches.recent(1)), pa.schema([]))

    def batch(self, id_: str) -> Batch:
        if batch := self.ledger.batches.find(id_):
            return batch
        recent = ", ".join(batch.id for batch in self.ledger.batches.recent(3))
        advice = f"Its latest are {recent}." if recent else f"Stage one with: wap write {self.name} SOURCE"
        raise UsageError(f"{self.name} has no batch {id_}. {advice}")

    def contents(self, batch: Batch) -> Contents | None:
        """None unless every row that was written is still there."""
        return open_contents(self.folder(batch), batch)

    def folder(self, batch: Batch) -> Location:
        return self.layout.staging(self.name) / batch.folder


@contextmanager
def scratch(shared: Location, *, local: bool = False) -> Iterator[Location]:
    """A place for passing results: inside `shared`, which every Spark executor can reach, unless `local` will do."""
    folder = Path(tempfile.mkdtemp(prefix="wap-")) if local else shared / f"{SCRATCH}-{uuid.uuid4().hex}"
    try:
        yield folder
    finally:
        clear(folder)


def clear(folder: Location) -> None:
    """What cannot be removed now is left to gc, so that the call's own outcome is the one reported."""
    with suppress(OSError, WapError):
        store(folder).remove(folder)
