"""The by-name committer: Spark writes the audited rows into a catalog's table, and its history tells the outcome."""

import logging
from collections.abc import Callable, Collection, Sequence

import pyarrow as pa

from wap.adapters.spark.session import Sessions
from wap.adapters.tables.delta import demands
from wap.adapters.tables.delta.catalog import create_placeholder, describe
from wap.adapters.tables.delta.log_stores import require_safe_by_name
from wap.adapters.tables.delta.named.creating import create_table
from wap.adapters.tables.delta.named.history import History, last_commits
from wap.adapters.tables.delta.named.snapshot import NamedSnapshot
from wap.adapters.tables.delta.properties import MANIFESTS
from wap.adapters.tables.delta.rewrite import RewriteCommitter
from wap.adapters.tables.delta.statistics import logs_secrets
from wap.adapters.tables.files import Replacement
from wap.adapters.tables.format import TableFormat
from wap.core.errors import Unsupported
from wap.core.model.batch import StagedRows
from wap.core.model.publication import CommitChanges, Outcome, Publication

log = logging.getLogger(__name__)


class NamedFormat(TableFormat[NamedSnapshot]):
    """A Delta table whose files wap never opens. `name` has its catalog and its schema."""

    is_by_name = True

    def __init__(self, name: str, spark: Sessions, writer: Callable[[], str]) -> None:
        self._name, self._spark, self._writer = name, spark, writer
        self._snapshot: NamedSnapshot | None = None
        self._written: set[str] = set()  # the publications whose write has returned, and so whose numbers are spent
        self._finished: set[str] = set()

    def __str__(self) -> str:
        return self._name

    @property
    def location(self) -> None:
        return None

    def exists(self) -> bool:
        return self.snapshot() is not None

    def snapshot(self) -> NamedSnapshot | None:
        session, last = self._spark.own, self._snapshot
        if last and last.is_latest():
            return last
        self._snapshot = None
        if detail := describe(session, self._name):
            history = last.history if last and last.id == detail.id else History(session, self._name)
            history.add(commit := last_commits(session, self._name, 1)[0])
            self._snapshot = NamedSnapshot(session, self._name, detail, history, commit)
        return self._snapshot

    def validate(
        self, base: NamedSnapshot | None, partition_by: Sequence[str], schema: pa.Schema | None = None
    ) -> None:
        if base is None:
            return
        require_safe_by_name(self._spark.own, self._name, base.detail.location, base.writer_features)
        if "identityColumns" in base.writer_features and not base.columns_marked(demands.IDENTITY):
            raise Unsupported(
                f"{self._name} has the feature identityColumns, and this Spark does not tell which column that is, "
                "so wap cannot publish to it by name. Use a table with no identity column."
            )
        if schema is not None and base.schema and (name := demands.new_name_needing_mapping(base, schema)):
            raise demands.unalterable(base, name)

    def create(self) -> None:
        """Does nothing, as the first commit creates the table with its columns."""

    def commit(self, base: NamedSnapshot | None, publication: Publication, changes: CommitChanges) -> None:
        if base is None:
            properties = {"delta.dataSkippingNumIndexedCols": "0"} if changes.sensitive else {}
            create_table(self._spark.own, self._name, changes.rows.schema, changes.rows.partition_by, properties)
            if (base := self.snapshot()) is None or base.version or not base.is_empty:
                return  # another writer was first, so the caller must look again
        self.validate(base, publication.columns)
        self._committer().commit(base, publication, changes)
        self._written.add(publication.id)

    def fence(self, base: NamedSnapshot | None, publication: Publication) -> None:
        if base is None:
            create_placeholder(self._spark.own, self._name)
        if base := base or self.snapshot():
            self._committer().fence(base, publication)
            self._written.add(publication.id)

    def outcome(self, base: NamedSnapshot | None, publication: Publication) -> Outcome | None:
        if base is None:
            return None
        since = publication.base_version if base.id == publication.table_id else None
        since, writer = -1 if since is None else since, self._writer()
        commits = base.commits_since(since, base.version)
        numbers = {number: commit for commit in commits if (number := commit.number_from(writer)) is not None}
        # An earlier release's commits have no number in the history.
        tagged = (commit for commit in commits if commit.tags.get("publication") == publication.id)
        if own := numbers.get(publication.sequence) or next(tagged, None):
            return Outcome(base.id, own.version, landed=own.tags.get("publication") == publication.id)
        # Delta skips a write whose number is spent, and says nothing.
        is_spent = any(number > publication.sequence for number in numbers) or (
            publication.id in self._written and base.is_latest()
        )
        # Its commit may have left the log, or be a link by an earlier release, whose tags the history lacks.
        is_hidden = len(commits) < base.version - since or any(c.engine == "wap" and not c.tags for c in commits)
        return Outcome(base.id, None, landed=is_hidden) if is_spent else None

    def finish(self, base: NamedSnapshot, publication: Publication, outcome: Outcome) -> None:
        if base.properties.is_on(MANIFESTS):  # Spark writes them after its commit, so it can be killed in between
            self._committer().write_manifests()
        self._finished.add(publication.id)

    def confirm(
        self, base: NamedSnapshot, publication: Publication, outcome: Outcome, staged: Callable[[], StagedRows | None]
    ) -> bool | None:
        return None if base.properties.is_on(MANIFESTS) and publication.id not in self._finished else True

    def last_sequence(self, base: NamedSnapshot | None) -> int:
        writer, commits = self._writer(), base.history.back_from(base.version) if base else ()
        return next(filter(None, (commit.number_from(writer) for commit in commits)), 0)

    def was_overwritten(self, base: NamedSnapshot, publication: str, version: int) -> bool:
        commit = base.history.get(version) if version <= base.version else None
        return commit is not None and commit.engine != "wap" and publication not in commit.metadata

    def can_replace_files(self, base: NamedSnapshot, partition_by: Sequence[str]) -> bool:
        return False

    def replace_files(self, base: NamedSnapshot, replacements: Sequence[Replacement]) -> bool:
        return False

    def widen(self, base: NamedSnapshot, schema: pa.Schema, rewritten: Callable[[], StagedRows]) -> bool:
        return self._committer().widen(base, schema)

    def drop_bounds(self, base: NamedSnapshot, columns: Collection[str]) -> bool:
        if logs_secrets(base, columns):
            log.warning(
                "The log of %s may have the least and greatest values of %s, and wap cannot remove them by name. Set "
                "delta.dataSkippingStatsColumns to the other columns, and have Spark compute the statistics again.",
                self._name,
                ", ".join(sorted(columns)),
            )
        return True

    def _committer(self) -> RewriteCommitter:
        return RewriteCommitter(self._spark, self._name, self._writer())
