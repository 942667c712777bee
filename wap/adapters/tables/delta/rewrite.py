"""The rewrite committer: Spark writes the audited rows into a table that files cannot be linked into."""

import logging
import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, DataFrameWriter
from pyspark.sql import functions as F

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.adapters.spark.session import Sessions
from wap.adapters.spark.settings import CHANGING, try_set, value_of
from wap.adapters.tables.delta.change_feed import Merge, is_unique
from wap.adapters.tables.delta.committer import user_metadata
from wap.adapters.tables.delta.demands import IDENTITY
from wap.adapters.tables.delta.described import Described
from wap.adapters.tables.delta.guard import MOVED, fingerprint, guarded, has_moved
from wap.adapters.tables.delta.properties import TYPE_WIDENING
from wap.adapters.tables.delta.spark_reading import delta_frame
from wap.adapters.tables.delta.statistics import logs_secrets, needing_statistics
from wap.adapters.tables.spark_reading import among, in_types, read
from wap.core.errors import QueryError, Rejected, ServiceError, Unsupported
from wap.core.location import Location
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import CommitChanges, Publication
from wap.core.sql.evolution import grown_schema, in_types_of, merged_type, retypings
from wap.core.sql.nesting import dotted
from wap.core.sql.text import quote, quote_all
from wap.core.sql.types import find_field, type_name

log = logging.getLogger(__name__)
_DELTA = "spark.databricks.delta."
# Delta has no option that leaves one column out of a write's statistics, so the session collects none.
_NO_STATISTICS = {f"{_DELTA}stats.collect": "false"}
_ON_PATHS = {"spark.sql.runSQLOnFiles": "true"}  # for a statement that names the table by its path
_CODECS = ("none", "uncompressed", "snappy", "gzip", "lz4", "lz4_raw", "zstd")  # those of Delta's protocol
_TAG_SETTINGS = {  # a MERGE has no options
    "txnAppId": f"{_DELTA}write.txnAppId",
    "txnVersion": f"{_DELTA}write.txnVersion",
    "userMetadata": f"{_DELTA}commitInfo.userMetadata",
}
_REFUSAL = re.compile(r"DELTA_(VIOLATE\w+|NOT_NULL\w+|EXCEED\w+|CANNOT_MODIFY_APPEND_ONLY|IDENTITY\w+|INVALID_CHAR\w+)")


class RewriteCommitter:
    """Publishes by Spark, to a path or to a name.

    Delta skips a write whose number is spent, and fails one that races the same writer.
    """

    def __init__(self, spark: Sessions, location: Location | str, writer: str) -> None:
        self._session, self._location, self._writer = spark.own, location, writer
        self._may_set = spark.own is not spark.outer

    def commit(self, table: Described | None, publication: Publication, changes: CommitChanges) -> None:
        assert table is not None, "a new table is linked, or is created first"
        assert not changes.dropped, "only a table that can replace files has some of them dropped"
        log.info("Writing %d partitions with Spark", len(publication.keys))
        rows, would_leak = changes.rows, logs_secrets(table, changes.sensitive)
        settings = _codec_of(table) | (_NO_STATISTICS if would_leak else {})
        with self._writing(), self._settings(settings) as refused:
            if would_leak and ((feature := needing_statistics(table)) or refused.issuperset(_NO_STATISTICS)):
                raise self._would_leak(changes.sensitive, feature)
            if any(rows.files.values()):
                sent = in_types_of(rows.schema, grown_schema(table.schema, rows.schema))
                frame = read(self._session, rows.relation(publication.keys)).select(*quote_all(sent.names))
                frame = frame if sent == rows.schema else in_types(frame, sent)
            else:
                frame = self._no_rows(table)
                sent = pa.schema(map(table.schema.field, frame.columns) if table.schema else ())
            if not self._try_merge(table, publication, changes, frame, sent):
                guarded = self._guarded(frame, table, changes.built_on)
                self._write(table, guarded, self._tags(publication, changes), changes)

    def fence(self, table: Described | None, publication: Publication) -> None:
        assert table is not None
        with self._writing():
            self._write(table, self._no_rows(table), self._tags(publication, None))

    def widen(self, table: Described, schema: pa.Schema) -> bool:
        """Widens columns by Delta's own feature. A rewrite would lose the constraints, the row ids or the like."""
        if not (changes := retypings(table.schema, schema)):
            return False
        if not table.properties.is_on(TYPE_WIDENING):
            raise Unsupported(
                f"Spark writes the table at {self._location}, and can widen {dotted(changes[0].path)} only by Delta's "
                f"type widening. Nothing was published. Set the table's property {TYPE_WIDENING} to true, after which "
                "its readers need Delta 4, and repeat the call. Or rewrite it in the wider type, and run wap recheck."
            )
        place = self._location
        name = place if isinstance(place, str) else f"delta.{quote(hadoop_path(place))}"
        # Without the lock, it could take the tags that another thread has set for its MERGE.
        with self._writing(), CHANGING, self._settings({} if isinstance(place, str) else _ON_PATHS):
            for path, _, type_, _ in changes:
                column = ".".join(quote_all(path))
                self._session.sql(f"ALTER TABLE {name} ALTER COLUMN {column} TYPE {type_name(type_)}").collect()
        return True

    def write_manifests(self) -> None:
        with self._writing():
            if isinstance(self._location, str):
                self._session.sql(f"GENERATE symlink_format_manifest FOR TABLE {self._location}").collect()
                return
            from delta.tables import DeltaTable

            with self._settings(_ON_PATHS):
                table = DeltaTable.forPath(self._session, hadoop_path(self._location), hadoop_options(self._location))
                table.generate("symlink_format_manifest")

    def purge_deleted(self, table: Described, sensitive: Collection[str]) -> None:
        """Rewrites the files that have deletion vectors. It changes no row."""
        assert not isinstance(self._location, str)
        settings = {"spark.sql.runSQLOnFiles": "true"} | (_NO_STATISTICS if logs_secrets(table, sensitive) else {})
        with self._writing(), self._settings(settings | _codec_of(table)):
            self._session.sql(f"REORG TABLE delta.{quote(hadoop_path(self._location))} APPLY (PURGE)").collect()

    def _write(
        self,
        table: Described,
        frame: DataFrame,
        options: Mapping[str, str],
        changes: CommitChanges | None = None,
        *,
        grows: bool = False,
    ) -> None:
        """Appends the frame or, where `changes` replaces partitions, writes it in their place."""
        place, replaced = self._location, changes.replaced if changes else ()
        writer = frame.write.format("delta").mode("append").options(**options)
        if changes and not table.schema:
            writer = writer.mode("overwrite").options(overwriteSchema=True, partitionOverwriteMode="static")
            writer = writer.partitionBy(*changes.rows.partition_by)
            return writer.saveAsTable(place) if isinstance(place, str) else self._save(writer, place)
        grows = grows or (changes is not None and _adds_fields(changes.rows.schema, table))
        if isinstance(place, str):
            named = _with_all_columns(frame, table).writeTo(place).options(**options, mergeSchema=grows)
            return named.overwrite(F.expr(_matching(replaced, table.schema))) if replaced else named.append()
        if replaced:
            writer = writer.mode("overwrite").option("replaceWhere", _matching(replaced, table.schema))
        return self._save(writer.option("mergeSchema", grows), place)

    def _save(self, writer: DataFrameWriter, place: Location) -> None:
        writer.options(**hadoop_options(place)).save(hadoop_path(place))

    def _try_merge(
        self, table: Described, publication: Publication, changes: CommitChanges, frame: DataFrame, sent: pa.Schema
    ) -> bool:
        """Writes only the differences to a table with a change feed.

        Returns False if no key identifies rows, or the session will not take the tags of a MERGE.
        """
        has_feed = any(map(table.properties.is_on, ("delta.enableChangeDataFeed", "delta.enableChangeDataCapture")))
        if not (changes.key and changes.replaced and has_feed and table.may_have_rows(changes.replaced)):
            return False
        fields = [find_field(sent, name) for name in (*changes.key, *changes.rows.partition_by)]
        key = list(dict.fromkeys(field.name for field in fields if field and field.name in table.schema.names))
        if len(key) < len({name.lower() for name in (*changes.key, *changes.rows.partition_by)}):
            return False
        present = read(self._session, table.relation(changes.replaced))
        sends_identity = set(table.columns_marked(IDENTITY)) & set(sent.names)  # Delta updates no such column
        if sends_identity or not (is_unique(frame, key) and is_unique(present, key)):
            return False
        merge, tags = Merge(sent, key, table.computed_columns), self._tags(publication, changes)
        if _adds_fields(sent, table):  # a MERGE into a view cannot add a column
            with CHANGING:  # else it could take the transaction id that another thread has set for its MERGE
                self._write(table, frame.where("FALSE"), {}, grows=True)
        target, source = (f"_wap_{uuid.uuid4().hex}" for _ in range(2))
        with ExitStack() as stack:
            if stack.enter_context(self._settings({_TAG_SETTINGS[name]: value for name, value in tags.items()})):
                return False
            views = {source: self._guarded(merge.source(frame, present), table, changes.replaced)}
            if isinstance(self._location, str):
                target = self._location
            else:
                views[target] = delta_frame(self._session, self._location)
            for view, rows in views.items():
                rows.createTempView(view)
                stack.callback(self._session.catalog.dropTempView, view)
            sql = merge.sql(target, source, _matching(changes.replaced, table.schema), table.schema.names)
            self._session.sql(sql).collect()
        return True

    @contextmanager
    def _settings(self, settings: Mapping[str, str]) -> Iterator[set[str]]:
        """Sets session settings for a block, as Delta takes some from nowhere else. Yields those that are refused."""
        with ExitStack() as stack:
            if settings:
                stack.enter_context(CHANGING)
            refused = set()
            for name, value in settings.items():
                before = value_of(self._session, name)
                if not (self._may_set and try_set(self._session, name, value)):
                    refused.add(name)
                elif before is None:
                    stack.callback(self._session.conf.unset, name)
                else:
                    stack.callback(self._session.conf.set, name, before)
            yield refused

    def _no_rows(self, table: Described) -> DataFrame:
        return read(self._session, table.relation()).drop(*table.computed_columns).where("FALSE")

    def _guarded(self, frame: DataFrame, table: Described, keys: Sequence[PartitionKey]) -> DataFrame:
        if not keys or not table.schema:
            return frame
        now, then = (
            delta_frame(self._session, self._location, version).where(_matching(keys, table.schema))
            for version in (None, table.version)
        )
        return guarded(frame, now, fingerprint(then))

    def _tags(self, publication: Publication, changes: CommitChanges | None) -> dict[str, str]:
        metadata = user_metadata(publication, changes, self._writer)
        return {"txnAppId": self._writer, "txnVersion": str(publication.sequence), "userMetadata": metadata}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with spark_errors():
                try:
                    yield
                except (PySparkException, Py4JError) as error:
                    if refusal := _REFUSAL.search(str(error)):  # its words would quote a row
                        raise self._rejected(refusal[0]) from None
                    raise
        except (QueryError, ServiceError) as error:
            if has_moved(error):
                raise ServiceError(f"Spark did not write to {self._location}, as {MOVED}. Repeat the call.") from None
            if isinstance(error, ServiceError):
                raise
            raise self._rejected("a value does not fit" if error.on_values else str(error)) from None

    def _would_leak(self, sensitive: Sequence[str], feature: str | None) -> Rejected:
        cause = f"The table at {self._location} has {feature}, for which Spark must log statistics"
        return Rejected(
            f"{cause if feature else f'This Spark logs statistics for {self._location}'}, and those would have "
            f"values of {', '.join(sensitive)}. Nothing was published. Set the table's property "
            "delta.dataSkippingStatsColumns to columns that are not sensitive, and send the rows again."
        )

    def _rejected(self, reason: str) -> Rejected:
        return Rejected(
            f"The table at {self._location} refuses these rows ({reason}), so they were not published. "
            "Mend the rows, the mode or the table's settings, and send them again."
        )


def _adds_fields(sent: pa.Schema, table: Described) -> bool:
    """Tells whether the rows have a column, or a field of a struct, that the table lacks."""
    pairs = ((field, find_field(table.schema, field.name)) for field in sent)
    return any(own is None or merged_type(own.type, field.type) != own.type for field, own in pairs)


def _with_all_columns(frame: DataFrame, table: Described) -> DataFrame:
    """Adds as nulls the table's columns that the frame lacks, as only a write by path does that itself."""
    sent = {name.lower() for name in (*frame.columns, *table.computed_columns)}
    lacking = (field for field in table.schema if field.name.lower() not in sent)
    return frame.selectExpr("*", *(f"CAST(NULL AS {type_name(f.type)}) AS {quote(f.name)}" for f in lacking))


def _codec_of(table: Described) -> dict[str, str]:
    """Returns the setting for the codec that the table asks for, as Delta on Spark does not read that property."""
    codec = (table.properties.text("delta.parquet.compression.codec") or "").lower()
    return {"spark.sql.parquet.compression.codec": codec} if codec in _CODECS else {}


def _matching(keys: Sequence[PartitionKey], schema: pa.Schema) -> str:
    return among([key.values(schema) for key in keys])
