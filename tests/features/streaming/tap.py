"""Micro-batches as Arrow tables, for all that Spark has no part in."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa

import wap
from wap.features.streaming.event_time import EventTime
from wap.features.streaming.stream import MicroBatch, StreamOptions, run_micro_batch

CONTRACT = {"columns": {"day": "date", "id": "bigint"}, "rules": {"positive": "amount > 0"}}
SCHEMA = pa.schema({"day": pa.date32(), "at": pa.timestamp("us", "UTC"), "id": pa.int64(), "amount": pa.int64()})
TEN_MINUTES = EventTime("at", timedelta(minutes=10), idle=timedelta(days=1))


def at(day, hour=12, minute=0):
    return datetime(day.year, day.month, day.day, hour, minute, tzinfo=UTC)


def events(ids_by_time, amount=5):
    rows = ({"day": t.date(), "at": t, "id": id_, "amount": amount} for t, ids in ids_by_time.items() for id_ in ids)
    return pa.Table.from_pylist(list(rows), SCHEMA)


class Tap:
    """A source of micro-batches. Each call stands for a new process, so only the ledger and the table last."""

    def __init__(self, play, query="q", checkpoint=None, mode="append", event_time=TEN_MINUTES):
        self._play, self._query, self._feed, self.epoch = play, query, (checkpoint or query, mode, event_time), -1

    def send(self, rows):
        self.epoch += 1
        self.replay(rows)
        return f"stream-{self._query}-{self.epoch}"

    def replay(self, rows, planned_at=None):
        ctx = wap.open(self._play.root).context("orders")
        run_micro_batch(ctx, StreamOptions(*self._feed), MicroBatch(self._query, self.epoch, rows, lambda: planned_at))


def completed(play):
    return [signal.key.parts[0][1] for signal in play.table().signals() if signal.complete]
