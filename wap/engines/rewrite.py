"""The rewrite committer: Spark writes the audited rows into a table that files cannot be linked into."""

import logging
import re
from collections.abc import Sequence

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

from wap.batch.partition import PartitionKey
from wap.engines.spark_errors import spark_errors
from wap.engines.spark_reading import among, delta_reader, read
from wap.engines.spark_storage import hadoop_options, hadoop_path
from wap.errors import QueryError, ServiceError, Unsupported
from wap.lake.committer import FENCE, Rejected, user_metadata
from wap.lake.demands import computed_columns
from wap.lake.snapshot import Snapshot
from wap.location import Location, ObjectPath
from wap.publication import Publication, Swap
from wap.sql.text import quote_all
from wap.sql.types import find_field

log = logging.getLogger(__name__)
_LOG_STORES = ("spark.delta.logStore.s3a.impl", "spark.delta.logStore.class")
_MOVED = "the partition changed after its audit"
_REFUSAL = re.compile(r"DELTA_(VIOLATE\w+|NOT_NULL\w+|EXCEED\w+|CANNOT_MODIFY_APPEND_ONLY|IDENTITY\w+|INVALID_CHAR\w+)")


class RewriteCommitter:
    """Delta skips a write whose number is spent, and fails one that races another with the same writer."""

    def __init__(self, session: SparkSession, location: Location, writer: str, demands: Sequence[str]) -> None:
        self._session, self._location, self._writer = session, location, writer
        if isinstance(location, ObjectPath) and not any(session.conf.get(name, None) for name in _LOG_STORES):
            raise Unsupported(
                f"The table at {location} has {', '.join(demands)}, so Spark must write it, and Spark's default log "
                f"store on S3 loses commits when two drivers race. Set {_LOG_STORES[0]} to one that is safe, such as "
                "io.delta.storage.S3DynamoDBLogStore."
            )

    def commit(self, table: Snapshot | None, publication: Publication, swap: Swap) -> None:
        assert table is not None, "a new table is linked"
        log.info("Writing %d partitions with Spark", len(publication.keys))
        rows = swap.rows
        with spark_errors():
            if any(rows.files.values()):
                frame = read(self._session, rows.relation(publication.keys)).select(*quote_all(rows.schema.names))
            else:
                frame = self._no_rows(table)
            guarded = self._guarded(frame, table, swap.built_on)
            writer = self._tagged(guarded, publication, user_metadata(publication, swap))
        if not table.schema:
            writer = writer.mode("overwrite").option("overwriteSchema", True).partitionBy(*rows.partition_by)
        elif swap.replaced:
            writer = writer.mode("overwrite").option("replaceWhere", _naming(swap.replaced, table.schema))
        self._save(writer.option("mergeSchema", any(find_field(table.schema, name) is None for name in frame.columns)))

    def fence(self, table: Snapshot | None, publication: Publication) -> None:
        assert table is not None
        with spark_errors():
            writer = self._tagged(self._no_rows(table), publication, FENCE)
        self._save(writer)

    def _no_rows(self, table: Snapshot) -> DataFrame:
        return read(self._session, table.relation()).drop(*computed_columns(table)).where("FALSE")

    def _guarded(self, frame: DataFrame, table: Snapshot, keys: Sequence[PartitionKey]) -> DataFrame:
        """Spark commits on a snapshot of its own. Reading the partitions in the write makes it notice any change."""
        if not keys or not table.schema:
            return frame
        files = "sum(CAST(xxhash64(_metadata.file_name) AS DECIMAL(38, 0))) AS files"
        reader, path = delta_reader(self._session, self._location), hadoop_path(self._location)
        now = reader.load(path).where(_naming(keys, table.schema)).selectExpr(files)
        checked = reader.option("versionAsOf", table.version).load(path).where(_naming(keys, table.schema))
        (then,) = checked.selectExpr(files).collect()[0]
        # It adds no row, and unlike a filter on the rows it runs even where there are none.
        guard = self._session.range(1).where(F.assert_true(now.scalar().eqNullSafe(then), _MOVED).isNotNull())
        return frame.unionAll(guard.select(*(F.lit(None).cast(field.dataType) for field in frame.schema)))

    def _tagged(self, frame: DataFrame, publication: Publication, metadata: str) -> DataFrameWriter:
        tags = {"txnAppId": self._writer, "txnVersion": str(publication.sequence), "userMetadata": metadata}
        return frame.write.format("delta").mode("append").options(**tags, **hadoop_options(self._location))

    def _save(self, writer: DataFrameWriter) -> None:
        try:
            with spark_errors():
                try:
                    writer.save(hadoop_path(self._location))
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


def _naming(keys: Sequence[PartitionKey], schema: pa.Schema) -> str:
    return among([key.values(schema) for key in keys])
