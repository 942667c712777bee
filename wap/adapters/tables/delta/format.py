"""Delta Lake as a table format. It commits by linking files where the table allows that, and else through Spark."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from wap.adapters.storage import store
from wap.adapters.tables.delta import actions, demands, link, purging, statistics, stored
from wap.adapters.tables.delta.committer import last_number, outcome_of
from wap.adapters.tables.delta.demands import has_stale_manifests
from wap.adapters.tables.delta.log import LOG, commit_path
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.files import Replacement, StoredFiles
from wap.adapters.tables.format import TableFormat
from wap.core.errors import Unsupported, UsageError
from wap.core.location import S3, Location, ObjectPath
from wap.core.model.batch import StagedRows
from wap.core.model.erasure import RowFile
from wap.core.model.publication import CommitChanges, Outcome, Publication
from wap.core.schema_path import SchemaPath

if TYPE_CHECKING:
    from wap.adapters.spark.session import Sessions
    from wap.adapters.tables.delta.rewrite import RewriteCommitter


class DeltaFormat(TableFormat[DeltaSnapshot]):
    """A Delta table at a location, or under a name in Spark's catalog, whose files wap opens.

    `locate` adds the keys to an address, and `found` is where the catalog has said that it is.
    """

    def __init__(
        self,
        place: Location | str,
        locate: Callable[[str], Location],
        zone: str | None,
        spark: "Sessions | None",
        writer: Callable[[], str],
        found: Location | None = None,
    ) -> None:
        self._name, self._locate, self._zone, self._spark, self._writer = str(place), locate, zone, spark, writer
        self._location = found if isinstance(place, str) else place
        self._snapshot: DeltaSnapshot | None = None
        self._links: dict[str, link.LinkCommitter] = {}  # by publication, so that another try finds its files in place

    def __str__(self) -> str:
        return self._name

    @property
    def location(self) -> Location | None:
        self._location = self._location or self._in_catalog(create=False)
        return self._location

    def exists(self) -> bool:
        return (location := self.location) is not None and any(store(location).names(location / LOG))

    def snapshot(self) -> DeltaSnapshot | None:
        if self._snapshot is None or not self._snapshot.is_latest():  # the log is replayed only if it has grown
            self._snapshot = DeltaSnapshot.latest(location, self._zone) if (location := self.location) else None
        return self._snapshot

    def validate(
        self, base: DeltaSnapshot | None, partition_by: Sequence[str], schema: pa.Schema | None = None
    ) -> None:
        if isinstance(location := self.location, Path) and location.is_file():
            raise UsageError(f"{location} is a file, not a table's folder. Give the contract another location.")
        self._rewriter(base, partition_by)
        if schema is not None:
            demands.require_alterable(base, schema)

    def create(self) -> None:
        self._location = self.location or self._in_catalog(create=True)

    def commit(self, base: DeltaSnapshot | None, publication: Publication, changes: CommitChanges) -> None:
        self._committer(base, publication, changes.rows).commit(base, publication, changes)

    def fence(self, base: DeltaSnapshot | None, publication: Publication) -> None:
        self._committer(base, publication).fence(base, publication)

    def outcome(self, base: DeltaSnapshot | None, publication: Publication) -> Outcome | None:
        return outcome_of(base, publication, self._writer())

    def finish(self, base: DeltaSnapshot, publication: Publication, outcome: Outcome) -> None:
        if has_stale_manifests(base, outcome.version) and (rewriter := self._rewriter(base, publication.columns)):
            rewriter.write_manifests()

    def confirm(
        self, base: DeltaSnapshot, publication: Publication, outcome: Outcome, staged: Callable[[], StagedRows | None]
    ) -> bool | None:
        if has_stale_manifests(base, outcome.version):
            return None
        if lost := link.lost_files(base, publication):
            if (rows := staged()) is None:
                return False
            link.link_again(base, publication, rows, lost)
        return True

    def last_sequence(self, base: DeltaSnapshot | None) -> int:
        return last_number(base, self._writer())

    def was_overwritten(self, base: DeltaSnapshot, publication: str, version: int) -> bool:
        # Spark's default log store on S3 finds a version free, and then puts it with no condition.
        content = base.store.read(commit_path(base.location, version))
        if overwritten := content is not None and publication.encode() not in content:
            self._snapshot = None  # it was replayed from the commit that is gone
        return overwritten

    def can_replace_files(self, base: DeltaSnapshot, partition_by: Sequence[str]) -> bool:
        return not (demands.why_not_linkable(base, partition_by) or base.is_append_only)

    def replace_files(self, base: DeltaSnapshot, replacements: Sequence[Replacement]) -> bool:
        return link.replace_files(base, replacements)

    def widen(self, base: DeltaSnapshot, schema: pa.Schema, rewritten: Callable[[], StagedRows]) -> bool:
        if rewriter := self._rewriter(base, base.partition_by):
            return rewriter.widen(base, schema)
        link.widen(base, rewritten())
        return True

    def drop_bounds(self, base: DeltaSnapshot, columns: Collection[str]) -> bool:
        if demands.why_not_linkable(base, base.partition_by):
            return True
        adds = statistics.adds_without_bounds(base, columns)
        return not adds or link.commit_after(base.location, base, [actions.commit_info({}, "COMPUTE STATS"), *adds])

    def stored_files(self, base: DeltaSnapshot, known: Mapping[Location, RowFile]) -> StoredFiles:
        return stored.stored_files(base, known)

    def purge_deleted(self, base: DeltaSnapshot, sensitive: Collection[str]) -> bool:
        rewriter = self._rewriter(base, base.partition_by) if "deletionVectors" in base.writer_features else None
        if rewriter:
            rewriter.purge_deleted(base, sensitive)
        return bool(rewriter)

    def purge_past(
        self, base: DeltaSnapshot, hits: Mapping[Location, Sequence[int]], redact: Callable[[str], str]
    ) -> None:
        purging.purge_past(base, hits, redact)

    def _committer(
        self, base: DeltaSnapshot | None, publication: Publication, rows: StagedRows | None = None
    ) -> "RewriteCommitter | link.LinkCommitter":
        assert self.location is not None, "`create` comes before the first commit"
        # A fence that takes the table over has no partitions, and suits whatever layout the table has.
        columns = publication.columns if publication.keys or base is None else base.partition_by
        linking = self._links.setdefault(publication.id, link.LinkCommitter(self.location, self._writer()))
        in_schema = rows and any(isinstance(path, SchemaPath) for path in rows.relation(rows.files).paths)
        return self._rewriter(base, columns, in_schema=bool(in_schema)) or linking

    def _rewriter(
        self, base: DeltaSnapshot | None, partition_by: Sequence[str], *, in_schema: bool = False
    ) -> "RewriteCommitter | None":
        """Returns the Spark committer if the table needs one, or None if files can be linked in."""
        if base is None:
            return None
        demands.require_writable(base)
        also = ["a batch that is staged in a schema"] if in_schema else []
        if not (reasons := [*demands.why_not_linkable(base, partition_by), *also]):
            return None
        if self._spark is None:
            raise Unsupported(
                f"The table at {base.location} has {', '.join(reasons)}, which only Spark can publish to. "
                "Use --engine spark."
            )
        from wap.adapters.tables.delta.log_stores import require_safe_by_path
        from wap.adapters.tables.delta.rewrite import RewriteCommitter

        if isinstance(base.location, ObjectPath) and base.location.service == S3:
            require_safe_by_path(self._spark.own, base.location, reasons)
        return RewriteCommitter(self._spark, base.location, self._writer())

    def _in_catalog(self, *, create: bool) -> Location | None:
        if self._spark is None:
            raise Unsupported(
                f"Only Spark knows where its catalog has {self}. Use --engine spark, or give a location. For an "
                "Iceberg table, list its catalog under catalogs in conf/wap.yml."
            )
        from wap.adapters.tables.delta.catalog import create_placeholder, describe, plain_address

        session = self._spark.outer  # it has the caller's current catalog and schema
        if create:
            create_placeholder(session, self._name)
        detail = describe(session, self._name)
        return detail and self._locate(plain_address(detail.location))
