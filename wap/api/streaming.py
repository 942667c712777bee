"""The sink for Spark Structured Streaming."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wap.adapters.engines import open_engine
from wap.adapters.ledger.database import Database, ledger_url
from wap.adapters.sources import is_dataframe
from wap.api.calls import Calls, Named, Names, notifying_receivers, storage_errors
from wap.api.wiring import EXTENSIONS
from wap.core.contract.project import Layout
from wap.core.errors import UsageError
from wap.core.model.batch import Mode, digest
from wap.gate.arguments import parse_length
from wap.gate.context import TableContext
from wap.gate.write.provenance import provenance_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.streaming.readwriter import DataStreamWriter

    from wap.features.streaming.event_time import EventTime
    from wap.features.streaming.stream import StreamOptions


class StreamingCalls(Calls):
    @storage_errors
    def stream(
        self,
        data: "DataFrame",
        *,
        checkpoint: str | os.PathLike[str],
        event_time: str | None = None,
        lateness: str | timedelta | None = None,
        idle: str | timedelta = "1d",
        mode: str | None = None,
        engine: str = "spark",
        parameters: Named = None,
        code: str | None = None,
        inputs: Names | None = None,
    ) -> "DataStreamWriter":
        """Returns a writer that writes, audits and publishes each micro-batch exactly once. Call its `start()`.

        A partition is completed once the column `event_time` is past its end by `lateness`. `engine` runs the audit,
        and Spark always stages the rows.
        """
        from wap.features.streaming.stream import StreamOptions
        from wap.features.streaming.validate import validate_stream

        if not (is_dataframe(data) and data.isStreaming):
            raise UsageError("stream takes a DataFrame from spark.readStream. Send other rows with run.")
        if not isinstance(checkpoint, str | os.PathLike) or not (folder := os.fspath(checkpoint)).strip():
            raise UsageError("A stream needs a checkpoint to restart from. Give it a folder of its own that lasts.")
        ctx = self._open_context(self.name, open_engine(engine, data.sparkSession))
        options = StreamOptions(
            digest(folder.rstrip("/") if ":" in folder else str(Path(folder).absolute()))[:12],
            mode or (Mode.MERGE if ctx.contract.mode == "merge" else Mode.APPEND),
            _event_time(data.sparkSession, event_time, lateness, idle),
            dict(parameters or {}),
            provenance_of(ctx, data, code, inputs),
        )
        validate_stream(ctx, options, data.sparkSession.createDataFrame([], data.schema))
        sink = _Sink(ctx.layout, self.name, engine, folder, options)
        return data.writeStream.foreachBatch(sink).option("checkpointLocation", folder)


@dataclass
class _Sink:
    """The function for `foreachBatch`. Spark Connect pickles it, so it opens nothing until its first micro-batch."""

    layout: Layout
    table: str
    engine: str
    checkpoint: str
    options: "StreamOptions"
    _opened: Callable[[str], TableContext] | None = None

    @storage_errors
    def __call__(self, rows: "DataFrame", epoch: int) -> None:
        from wap.adapters.spark.streaming import planned_at, query_id
        from wap.features.streaming.stream import MicroBatch, run_micro_batch

        context_on = self._opened = self._opened or self._open(rows.sparkSession)
        planned = partial(planned_at, rows.sparkSession, self.checkpoint, epoch)
        micro = MicroBatch(query_id(rows.sparkSession, self.checkpoint), epoch, rows, planned)
        ctx = context_on(self.engine)
        with notifying_receivers(lambda: [ctx]):
            run_micro_batch(ctx, self.options, micro, None if self.engine == "spark" else context_on("spark"))

    def _open(self, session: "SparkSession") -> Callable[[str], TableContext]:
        """Keeps the engines and the ledger, as each micro-batch's new session object would start a new engine."""
        engine, database = cache(lambda name: open_engine(name, session)), Database(ledger_url(self.layout))
        return lambda name: TableContext(self.layout, self.table, engine(name), lambda: database, EXTENSIONS)


def _event_time(session: "SparkSession", column: Any, lateness: Any, idle: Any) -> "EventTime | None":
    from wap.adapters.spark.streaming import session_zone
    from wap.features.streaming.event_time import EventTime

    if column is None and lateness is None:
        return None
    if not isinstance(column, str) or lateness is None:
        raise UsageError("A watermark needs a column's name and a delay, such as event_time='at', lateness='10m'.")
    return EventTime(column, parse_length("lateness", lateness), parse_length("idle time", idle), session_zone(session))
