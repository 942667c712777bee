import json
import shutil
from datetime import timedelta

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

import wap
from tests.features.streaming.tap import CONTRACT, at, completed, events
from tests.interruptions import once
from tests.playground import D1, D2
from wap.adapters.ledger.publications import Publications
from wap.adapters.spark.streaming import session_zone
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.adapters.tables.spark_reading import read
from wap.core.model.partition import PartitionKey

COLUMNS = "day date, at timestamp, id bigint, amount bigint"


@pytest.fixture
def session(wap_spark):
    own = wap_spark.newSession()
    own.conf.set("spark.sql.shuffle.partitions", "1")
    own.conf.set("spark.sql.session.timeZone", "UTC")
    return own


@pytest.fixture
def landing(shop, session):
    (shop.root / "landing").mkdir()
    return session.readStream.schema(COLUMNS).parquet(str(shop.root / "landing"))


def land(play, rows):
    folder = play.root / "landing"
    pq.write_table(rows, folder / f"{len(list(folder.iterdir()))}.parquet")


def drain(play, frame, **options):
    writer = play.table().stream(frame, checkpoint=play.root / "checkpoint", **options)
    query = writer.trigger(availableNow=True).start()
    query.awaitTermination()
    return query


def test_a_stateful_query_goes_through_a_failure_a_replay_and_a_hold(shop, landing, inbox, monkeypatch):
    def fail():
        raise OSError("the disk is full")

    shop.file("conf/wap.yml", json.dumps({"alerts": {"hook": {"webhook": f"{inbox.url}/hook"}}}))
    frame, watermark = landing.dropDuplicates(["id"]), {"event_time": "AT", "lateness": "10m"}
    land(shop, events({at(D1): [1, 2]}))
    once(monkeypatch, Publications, "intend", fail)
    with pytest.raises(StreamingQueryException, match="Storage failed: the disk is full"):
        drain(shop, frame, **watermark)
    land(shop, events({at(D1): [2], at(D2): [3, 4]}))
    query = drain(shop, frame, **watermark)
    assert (shop.ids(), completed(shop)) == ({D1: [1, 2], D2: [3, 4]}, [str(D1)])

    land(shop, events({at(D2): [5]}, amount=-5))
    drain(shop, frame, **watermark, engine="embedded")
    assert [post["title"] for post in inbox.at("/hook")] == [f"orders: 1 partition held in batch stream-{query.id}-2"]


def test_each_micro_batch_is_computed_once_and_a_new_checkpoint_starts_anew(shop, landing, session):
    # Spark counts the source's rows each time that they are read. The cast makes wap look at them several times.
    frame = landing.where("amount > 0").withColumn("id", F.col("id").cast("string"))
    land(shop, events({at(D1): [1, 2, 3]}))
    assert [each["numInputRows"] for each in drain(shop, frame, engine="embedded").recentProgress] == [3]
    land(shop, events({at(D1): [4]}, amount=0))
    drain(shop, frame, engine="embedded")
    shutil.rmtree(shop.root / "checkpoint")
    drain(shop, frame.withColumn("id", F.concat("id", F.lit("0"))), engine="embedded")
    assert shop.ids() == {D1: [1, 2, 3, 10, 20, 30]}


def test_a_row_that_belongs_to_no_partition_is_held_and_the_stream_goes_on(shop, landing):
    shop.contract(**CONTRACT, partition_by=["day", "shop"])
    wild = {"day": "if(id = 2, date_add(day, 20000000), day)", "shop": "if(id = 3, repeat('x', 3000), 'a')"}
    land(shop, events({at(D1): [1, 2, 3]}))
    drain(shop, landing.withColumns({name: F.expr(sql) for name, sql in wild.items()}))
    assert (shop.ids(), len(shop.table().incidents())) == ({D1: [1]}, 2)


def test_bad_calls_are_refused_before_the_query_starts(shop, landing, session):
    timed = {"event_time": "at", "lateness": "1m"}
    calls = [
        (events({}), {}, {}, "from spark.readStream"),
        (session.range(1), {}, {}, "from spark.readStream"),
        (landing, {"checkpoint": ""}, {}, "needs a checkpoint"),
        (landing, {"mode": "replace"}, {}, "cannot be replace"),
        (landing, {"mode": "merge"}, {}, "has none"),
        (landing, {"engine": "duck"}, {}, "no engine named"),
        (landing, {"event_time": "at"}, {}, "a column's name and a delay"),
        (landing, {**timed, "lateness": "soon"}, {}, "no length of time"),
        (landing, {**timed, "idle": timedelta(-1)}, {}, "no length of time"),
        (landing, {**timed, "event_time": "att"}, {}, "Did you mean at"),
        (landing, {**timed, "event_time": "id"}, {}, "no event time"),
        (landing, timed, {"sensitive": ["at"]}, "at is sensitive"),
        (landing, timed, {"partition_by": None}, "no partitions to complete"),
        (landing.drop("day"), {}, {}, "no column day"),
        (landing.drop("id"), {}, {}, "Every micro-batch would be held"),
    ]
    for frame, options, contract, message in calls:
        shop.contract(**CONTRACT, **contract)
        with pytest.raises(wap.UsageError, match=message):
            shop.table().stream(frame, **{"checkpoint": shop.root / "checkpoint", **options})
    with pytest.raises(wap.UsageError, match=r"Send it with stream\("):
        shop.table().run(landing)


def test_a_session_s_zone_may_be_an_offset(session):
    session.conf.set("spark.sql.session.timeZone", "GMT+05:30")
    assert session_zone(session).utcoffset(None) == timedelta(hours=5, minutes=30)


def test_spark_reads_a_partition_without_the_log_only_where_wap_linked_all_its_files(shop, session):
    for rows in (events({at(D1): [1], at(D2): [3]}), events({at(D1): [2]})):
        shop.send(rows, mode="append")
    DeltaTable(shop.location()).optimize.compact()  # its file of 1 March lacks the partition column
    table = DeltaSnapshot(shop.location())
    for day, ids, is_bare in ((D1, [1, 2], False), (D2, [3], True)):
        frame = read(session, table.relation([PartitionKey.of({"day": day})], numbered=True))
        assert sorted((row.day, row.id) for row in frame.collect()) == [(day, id_) for id_ in ids]
        assert ("InMemoryFileIndex" in frame._jdf.queryExecution().executedPlan().toString()) == is_bare
