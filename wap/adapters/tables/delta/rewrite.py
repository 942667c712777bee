"""The rewrite committer: Spark writes the audited rows into a table that files cannot be linked into."""

import logging
import re
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import pyarrow as pa
from delta.tables import DeltaTable
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.hadoop import hadoop_options, hadoop_path
from wap.adapters.tables.delta.change_feed import Merge, is_unique
from wap.adapters.tables.delta.committer import FENCE, user_metadata
from wap.adapters.tables.delta.demands import IDENTITY
from wap.adapters.tables.delta.log_stores import SETTING, log_store_fault
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.delta.spark_reading import among, delta_reader, read
from wap.adapters.tables.delta.statistics import logs_secrets, needing_statistics
from wap.core.errors import QueryError, Rejected, ServiceError, Unsupported
from wap.core.location import Location, ObjectPath
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import CommitChanges, Publication
from wap.core.sql.text import quote_all
from wap.core.sql.types import find_field

log = logging.getLogger(__name__)
_DELTA = "spark.databricks.delta."
# Delta has no option that leaves one column out of a write's statistics, so the session collects none.
_NO_STATISTICS = {f"{_DELTA}stats.collect": "false"}
_SETTINGS = threading.RLock()  # threads share the session, and none may change a setting under another
_CODECS = ("none", "uncompressed", "snappy", "gzip", "lz4", "lz4_raw", "zstd")  # those of Delta's protocol
_MOVED = "the partition changed after its audit"
_REFUSAL = re.compile(r"DELTA_(VIOLATE\w+|NOT_NULL\w+|EXCEED\w+|CANNOT_MODIFY_APPEND_ONLY|IDENTITY\w+|INVALID_CHAR\w+)")


class RewriteCommitter:
    """Publishes by Spark. Delta skips a write whose number is spent, and fails one that races the same writer."""

    def __init__(self, session: SparkSession, location: Location, writer: str, demands: Sequence[str]) -> None:
        self._session, self._location, self._writer = session, location, writer
        if isinstance(location, ObjectPath) and (fault := log_store_fault(session)):
            raise Unsupported(
                f"The table at {location} has {', '.join(demands)}, so Spark must write it, and {fault}. Run wap in a "
                f"Spark that was started with --conf {SETTING}=io.delta.storage.S3DynamoDBLogStore, or with another "
                "safe store. Delta ignores that setting on a session that is already running."
            )

    def commit(self, table: DeltaSnapshot | None, publication: Publication, changes: CommitChanges) -> None:
        assert table is not None, "a new table is linked"
        log.info("Writing %d partitions with Spark", len(publication.keys))
        rows, would_leak = changes.rows, logs_secrets(table, changes.sensitive)
        if would_leak and (feature := needing_statistics(table)):
            raise Rejected(
                f"The table at {self._location} has {feature}, for which Spark must log statistics, and those would "
                f"have values of {', '.join(changes.sensitive)}. Nothing was published. Set the table's property "
                "delta.dataSkippingStatsColumns to columns that are not sensitive, and send the rows again."
            )
        with self._writing(_codec_of(table) | (_NO_STATISTICS if would_leak else {})):
            if any(rows.files.values()):
                frame = read(self._session, rows.relation(publication.keys)).select(*quote_all(rows.schema.names))
                sent = rows.schema
            else:
                frame = self._no_rows(table)
                sent = pa.schema(map(table.schema.field, frame.columns) if table.schema else ())
            if not self._try_merge(table, publication, changes, frame, sent):
                self._write(table, publication, changes, frame)

    def fence(self, table: DeltaSnapshot | None, publication: Publication) -> None:
        assert table is not None
        with self._writing({}):
            self._tagged(self._no_rows(table), publication, FENCE).save(hadoop_path(self._location))

    def write_manifests(self) -> None:
        with self._writing({"spark.sql.runSQLOnFiles": "true"}):  # GENERATE names the table by its path
            table = DeltaTable.forPath(self._session, hadoop_path(self._location), hadoop_options(self._location))
            table.generate("symlink_format_manifest")

    def _write(self, table: DeltaSnapshot, publication: Publication, changes: CommitChanges, frame: DataFrame) -> None:
        guarded = self._guarded(frame, table, changes.built_on)
        writer = self._tagged(guarded, publication, user_metadata(publication, changes))
        if not table.schema:
            writer = writer.mode("overwrite").option("overwriteSchema", True).partitionBy(*changes.rows.partition_by)
        elif changes.replaced:
            writer = writer.mode("overwrite").option("replaceWhere", _matching(changes.replaced, table.schema))
        writer = writer.option("mergeSchema", any(find_field(table.schema, name) is None for name in frame.columns))
        writer.save(hadoop_path(self._location))

    def _try_merge(
        self, table: DeltaSnapshot, publication: Publication, changes: CommitChanges, frame: DataFrame, sent: pa.Schema
    ) -> bool:
        """Writes only the differences to a table with a change feed. Returns False if no key identifies rows."""
        has_feed = any(map(table.properties.is_on, ("delta.enableChangeDataFeed", "delta.enableChangeDataCapture")))
        if not (changes.key and changes.replaced and has_feed and table.files_holding(changes.replaced)):
            return False
        fields = [find_field(sent, name) for name in (*changes.key, *changes.rows.partition_by)]
        key = list(dict.fromkeys(field.name for field in fields if field and field.name in table.schema.names))
        if len(key) < len({name.lower() for name in (*changes.key, *changes.rows.partition_by)}):
            return False
        present = read(self._session, table.relation(changes.replaced))
        sends_identity = set(table.columns_marked(IDENTITY)) & set(sent.names)  # Delta updates no such column
        if sends_identity or not (is_unique(frame, key) and is_unique(present, key)):
            return False
        path, merge = hadoop_path(self._location), Merge(sent, key, table.computed_columns)
        if any(name not in table.schema.names for name in sent.names):  # a MERGE into a view cannot add a column
            writer = frame.where("FALSE").write.format("delta").mode("append").option("mergeSchema", True)
            with _SETTINGS:  # else it could take the transaction id that another thread has set for its MERGE
                writer.options(**hadoop_options(self._location)).save(path)
        tags = {"write.txnAppId": self._writer, "write.txnVersion": str(publication.sequence)}
        tags["commitInfo.userMetadata"] = user_metadata(publication, changes)
        target, source = (f"_wap_{uuid.uuid4().hex}" for _ in range(2))
        with ExitStack() as stack:
            for view, rows in (
                (target, delta_reader(self._session, self._location).load(path)),
                (source, self._guarded(merge.source(frame, present), table, changes.replaced)),
            ):
                rows.createTempView(view)
                stack.callback(self._session.catalog.dropTempView, view)
            stack.enter_context(self._settings({_DELTA + name: value for name, value in tags.items()}))
            sql = merge.sql(target, source, _matching(changes.replaced, table.schema), table.schema.names)
            self._session.sql(sql).collect()
        return True

    @contextmanager
    def _settings(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Sets session settings for a block, as Delta takes some from nowhere else."""
        with ExitStack() as stack:
            if settings:
                stack.enter_context(_SETTINGS)
            for name, value in settings.items():
                if (before := self._session.conf.get(name, None)) is None:
                    stack.callback(self._session.conf.unset, name)
                else:
                    stack.callback(self._session.conf.set, name, before)
                self._session.conf.set(name, value)
            yield

    def _no_rows(self, table: DeltaSnapshot) -> DataFrame:
        return read(self._session, table.relation()).drop(*table.computed_columns).where("FALSE")

    def _guarded(self, frame: DataFrame, table: DeltaSnapshot, keys: Sequence[PartitionKey]) -> DataFrame:
        """Reads the partitions within the write, to fail it on any change, as Spark commits on its own snapshot."""
        if not keys or not table.schema:
            return frame
        files = "sum(CAST(xxhash64(_metadata.file_name) AS DECIMAL(38, 0))) AS files"
        reader, path = delta_reader(self._session, self._location), hadoop_path(self._location)
        now = reader.load(path).where(_matching(keys, table.schema)).selectExpr(files)
        checked = reader.option("versionAsOf", table.version).load(path).where(_matching(keys, table.schema))
        (then,) = checked.selectExpr(files).collect()[0]
        # It adds no row, and unlike a filter on the rows it runs even where there are none.
        guard = self._session.range(1).where(F.assert_true(now.scalar().eqNullSafe(then), _MOVED).isNotNull())
        return frame.unionAll(guard.select(*(F.lit(None).cast(field.dataType) for field in frame.schema)))

    def _tagged(self, frame: DataFrame, publication: Publication, metadata: str) -> DataFrameWriter:
        tags = {"txnAppId": self._writer, "txnVersion": str(publication.sequence), "userMetadata": metadata}
        return frame.write.format("delta").mode("append").options(**tags, **hadoop_options(self._location))

    @contextmanager
    def _writing(self, settings: Mapping[str, str]) -> Iterator[None]:
        try:
            with spark_errors(), self._settings(settings):
                try:
                    yield
                except (PySparkException, Py4JError) as error:
                    if refusal := _REFUSAL.search(str(error)):  # its words would quote a row
                        raise self._rejected(refusal[0]) from None
                    raise
        except QueryError as error:
            if _MOVED in str(error):
                raise ServiceError(f"Spark did not write to {self._location}, as {_MOVED}. Repeat the call.") from None
            raise self._rejected("a value does not fit" if error.on_values else str(error)) from None

    def _rejected(self, reason: str) -> Rejected:
        return Rejected(
            f"The table at {self._location} refuses these rows ({reason}), so they were not published. "
            "Mend the rows, the mode or the table's settings, and send them again."
        )


def _codec_of(table: DeltaSnapshot) -> dict[str, str]:
    """Returns the setting for the codec that the table asks for, as Delta on Spark does not read that property."""
    codec = (table.properties.text("delta.parquet.compression.codec") or "").lower()
    return {"spark.sql.parquet.compression.codec": codec} if codec in _CODECS else {}


def _matching(keys: Sequence[PartitionKey], schema: pa.Schema) -> str:
    return among([key.values(schema) for key in keys])
