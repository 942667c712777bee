"""Reads one version of a Delta table through a Spark session. It sees no files."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, Self

import pyarrow as pa
from deltalake import Schema
from pyspark.sql import DataFrame, SparkSession

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.versions import to_arrow
from wap.adapters.tables.delta import demands
from wap.adapters.tables.delta.catalog import Detail, catalog_errors
from wap.adapters.tables.delta.described import Described, arrow_schema, without_placeholder
from wap.adapters.tables.delta.guard import FILE_HASH
from wap.adapters.tables.delta.named.history import Commit, History, HistoryChanges, last_commits
from wap.adapters.tables.delta.properties import Properties
from wap.adapters.tables.delta.spark_reading import delta_frame, table_frame
from wap.adapters.tables.files import TableFile
from wap.adapters.tables.format import Keys
from wap.adapters.tables.spark_reading import among
from wap.adapters.tables.tags import publication_tagged
from wap.core.errors import Gone
from wap.core.location import Location
from wap.core.model.batch import Part
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Recovered
from wap.core.sql.relations import TableVersion
from wap.core.sql.text import quote_all

_HEAD_ROWS = 2000


class NamedSnapshot(Described):
    """One version of a table in a catalog. Its properties are those of the latest, as Spark tells no others."""

    location: str

    def __init__(self, session: SparkSession, name: str, detail: Detail, history: History, commit: Commit) -> None:
        self._session, self.location, self.detail, self.history, self.commit = session, name, detail, history, commit
        self.id, self.version, self.partition_by = detail.id, commit.version, detail.partition_by
        self.properties = Properties(detail.properties)
        with catalog_errors(f"the table {name}"):
            self._logged = self._rows().schema.json()
        demands.require_no_variant(self)
        self.schema = without_placeholder(arrow_schema(Schema.from_json(self._logged)))

    @property
    def logged_schema(self) -> Mapping[str, Any]:
        return dict(json.loads(self._logged))

    @property
    def writer_features(self) -> Collection[str]:
        return self.detail.features

    @cached_property
    def is_empty(self) -> bool:
        with spark_errors():
            return self._rows().isEmpty()

    def frame(self, session: Any, rows: TableVersion) -> Any:
        return table_frame(session, rows)

    def heads(self) -> list[pa.Table]:
        return self._heads

    @cached_property
    def _heads(self) -> list[pa.Table]:
        with spark_errors():
            return [to_arrow(self._rows().limit(_HEAD_ROWS))] if self.schema else []

    def pruned(self, ranges: Mapping[str, tuple[Any, Any]]) -> Self:
        return self

    def without(self, files: Collection[TableFile]) -> Self:
        return self  # it lists none

    def is_latest(self) -> bool:
        with spark_errors():
            exists = self._session.catalog.tableExists(self.location)
        return exists and last_commits(self._session, self.location, 1) == [self.commit]

    def at(self, version: int) -> Self | None:
        if version == self.version:
            return self
        if version > self.version or (commit := self.history.get(version)) is None:
            return None
        try:
            return type(self)(self._session, self.location, self.detail, self.history, commit)
        except Gone:
            return None

    def is_expiring(self, version: int) -> bool:
        return (commit := self.history.get(version)) is None or self.nears_retention(commit.at)

    def changes_since(self, version: int, until: int | None = None) -> HistoryChanges | None:
        last = self.version if until is None else until
        commits = self.commits_since(version, last)
        return HistoryChanges(commits) if len(commits) == last - version else None

    def commits_since(self, version: int, last: int) -> list[Commit]:
        """Returns the commits after one version and up to another, from the newest back, as far as the log has them."""
        return list(islice(self.history.back_from(last), max(last - version, 0)))

    def last_writer(self) -> str | None:
        writers = (commit.tags.get("writer") for commit in self.history.back_from(self.version))
        return next(filter(None, writers), None)

    def publications_since(self, version: int | None) -> dict[Recovered, list[Part]]:
        commits = self.commits_since(-1 if version is None else version, self.version)
        return {found: parts for each in commits for found, parts in publication_tagged(each.tags, each.at).items()}

    def may_differ_from(self, earlier: Self, keys: Keys) -> set[PartitionKey]:
        # A restored deletion vector can be another of the same size.
        if any(commit.operation == "RESTORE" for commit in self.commits_since(earlier.version, self.version)):
            return set(keys)
        try:
            old, new = earlier._fingerprints(keys), self._fingerprints(keys)
        except Gone:
            return set(keys)
        return {key for key in keys if old.get(key) != new.get(key)}

    def is_readable(self, keys: Keys) -> bool:
        try:
            self._fingerprints(keys)
        except Gone:
            return False
        return True

    def may_have_rows(self, keys: Keys) -> bool:
        try:
            return bool(self._fingerprints(keys))
        except Gone:
            return True

    def _fingerprints(self, keys: Keys) -> dict[PartitionKey, Decimal]:
        """Returns a fingerprint of each of these partitions that has rows. It opens each of their files."""
        if not (possible := [key.values(self.schema) for key in keys if self.could_have(key)]):
            return {}
        names = list(possible[0])
        with spark_errors():
            rows = self._rows().where(among(possible)).selectExpr(*quote_all(names), f"{FILE_HASH} AS _wap_hash")
            found = to_arrow(rows.groupBy(*quote_all(names)).agg({"_wap_hash": "sum"}))
        values = found.select(names).to_pylist() if names else [{}]
        sums = zip(values, found.columns[-1].to_pylist(), strict=True)
        return {PartitionKey.of(each): total for each, total in sums if total is not None}

    def _rows(self) -> DataFrame:
        return delta_frame(self._session, self.location, self.version)

    # The gate scans rows where it would have counted files.

    def is_laid_out_by(self, columns: Iterable[str]) -> bool:
        return False

    @property
    def files(self) -> Mapping[PartitionKey, Sequence[TableFile]]:
        return {}

    @property
    def has_plain_files(self) -> bool:
        return False

    def files_of(self, keys: Keys) -> Mapping[PartitionKey, Sequence[TableFile]]:
        return {}

    def files_holding(self, keys: Keys) -> Sequence[TableFile]:
        return ()

    def partitions_in(self, files: Collection[TableFile], keys: Keys) -> Mapping[PartitionKey, Sequence[TableFile]]:
        return {}

    def rows_in(self, file: TableFile) -> int:
        raise LookupError(file)

    def location_of(self, file: TableFile) -> Location:
        raise LookupError(file)
