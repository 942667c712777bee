"""A stream whose checkpoint was restored from a copy loses no record."""

import shutil
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import wap
from tests.features.streaming.tap import CONTRACT, Tap, at, events
from tests.interruptions import killed
from tests.playground import D1
from wap.adapters.ledger.publications import Publications
from wap.adapters.ledger.streams import Streams


def records(*ids):
    return events({at(D1): ids})


@pytest.fixture
def tap(embedded):
    embedded.contract(**CONTRACT)
    return Tap(embedded)


def test_a_query_stops_on_a_restored_checkpoint_and_goes_through_a_true_replay(embedded, wap_spark):
    from pyspark.errors import StreamingQueryException

    embedded.contract(**CONTRACT)
    landing, checkpoint, copy, latest = (embedded.root / name for name in ("landing", "checkpoint", "copy", "latest"))
    landing.mkdir()
    frame = wap_spark.readStream.schema("day date, at timestamp, id bigint, amount bigint").parquet(str(landing))

    def drain(*ids):
        for id_ in ids:
            pq.write_table(records(id_), landing / f"{id_}.parquet")
        writer = embedded.table().stream(frame, checkpoint=checkpoint, engine="embedded")
        writer.trigger(availableNow=True).start().awaitTermination()

    drain(1)
    shutil.copytree(checkpoint, copy)
    drain(2)
    checkpoint.rename(latest)
    copy.rename(checkpoint)
    (landing / "2.parquet").rename(embedded.root / "2.parquet")  # so that the count of rows gives nothing away

    with pytest.raises(StreamingQueryException, match="The checkpoint is older than the table"):
        drain(3)
    assert embedded.ids() == {D1: [1, 2]}

    shutil.rmtree(checkpoint)
    latest.rename(checkpoint)
    (embedded.root / "2.parquet").rename(landing / "2.parquet")
    for file in (checkpoint / "commits").glob("*1*"):  # as if Spark had died before it recorded the micro-batch
        file.unlink()
    drain()
    drain()
    assert embedded.ids() == {D1: [1, 2, 3]}


@pytest.mark.parametrize("step", [(Publications, "intend"), (Streams, "record"), None])
def test_a_micro_batch_that_was_planned_again_is_refused_wherever_the_first_one_ended(embedded, tap, monkeypatch, step):
    tap.send(records(1))
    first_planned = datetime.now(UTC)
    if step:
        killed(monkeypatch, *step, lambda: tap.send(records(2)))
    else:
        tap.send(records(2))

    with pytest.raises(wap.UsageError, match="older than the table"):
        tap.replay(records(3), datetime.now(UTC))
    tap.replay(records(2, 2), first_planned)  # a true replay may compute other rows

    assert embedded.ids() == {D1: [1, 2]}


def test_more_rows_are_refused_where_the_checkpoint_does_not_tell_a_replay(tap):
    tap.send(records(1))
    with pytest.raises(wap.UsageError, match="had 1 row, and now has 2"):
        tap.replay(records(1, 2))


@pytest.mark.parametrize("partition_by", [["day"], []])
def test_records_under_the_number_of_an_empty_micro_batch_are_published_once(embedded, tap, partition_by):
    embedded.contract(**CONTRACT, partition_by=partition_by)
    tap.send(records(1))
    tap.send(records())
    planned = datetime.now(UTC)

    for _ in range(2):
        tap.replay(records(2), planned)

    assert embedded.ids() == {D1: [1, 2]}
