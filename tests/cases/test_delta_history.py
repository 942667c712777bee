"""No commit, version or tombstone is lost, and no signal rests on one that is."""

import time
from datetime import timedelta

import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from tests.delta_logs import DAY, Log
from tests.interruptions import once
from tests.playground import D1, D2, D3, orders
from tests.spark_tables import SparkTable
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.properties import Properties


def ids_at_signal(play, day, signals=None):
    table = DeltaTable(play.location(), version=(signals or play.signals())[str(day)]["version"])
    rows = QueryBuilder().register("t", table).execute(f"SELECT id FROM t WHERE day = '{day}'").read_all()
    return sorted(rows["id"].to_pylist())


def overwrite(play, version):
    """Puts a commit that changes no rows in the place of wap's."""
    Log(play.location()).write(
        version, [{"commitInfo": {"timestamp": int(time.time() * 1000), "operation": "OPTIMIZE"}}]
    )


@pytest.mark.parametrize(("mode", "after"), [("replace", [2]), ("append", [1, 2]), ("merge", [1, 2])])
def test_an_overwritten_commit_loses_its_signal_and_the_same_call_publishes_again(embedded, mode, after):
    embedded.contract(mode=mode, key=["id"] if mode == "merge" else None)
    embedded.send(orders({D1: [1], D2: [5]}))
    call = ("run", "orders", embedded.csv(orders({D1: [2]})))
    embedded.wap(*call)
    overwrite(embedded, 1)

    assert list(embedded.signals()) == list(embedded.mirrored()) == [str(D2)]
    (incident,) = embedded.table().incidents()
    assert (str(incident.key), "overwrote version 1" in incident.causes[0].evidence) == (f"day={D1}", True)

    assert embedded.wap(*call).status == 0
    assert (embedded.ids(), ids_at_signal(embedded, D1)) == ({D1: after, D2: [5]}, after)
    assert embedded.table().incidents() == []


@pytest.mark.parametrize("mode", ["replace", "append", "merge"])
def test_an_overwritten_commit_that_lives_on_in_its_checkpoint_is_not_doubled(embedded, mode):
    embedded.contract(mode=mode, key=["id"] if mode == "merge" else None)
    embedded.send(orders({D1: [1]}))
    Log(embedded.location()).fill_to(9)
    call = ("run", "orders", embedded.csv(orders({D1: [2]})))
    embedded.wap(*call)
    overwrite(embedded, 10)

    assert embedded.signals() == {}
    result = embedded.wap(*call)
    meant = [2] if mode == "replace" else [1, 2]
    assert (result.status, embedded.ids(), ids_at_signal(embedded, D1)) == (0, {D1: meant}, meant), result


def test_an_overwritten_append_can_be_sent_again_after_a_later_one_and_rolled_back(embedded):
    embedded.contract(mode="append")
    calls = [("run", "orders", embedded.csv(orders({D1: [id_]}), f"{id_}.csv")) for id_ in (1, 2, 3)]
    for call in calls[:2]:
        embedded.wap(*call)
    overwrite(embedded, 1)

    assert (embedded.wap(*calls[2]).status, len(embedded.table().incidents())) == (0, 1)  # its rows are still missing
    assert [embedded.wap(*calls[1]).status for _ in range(2)] == [0, 0]
    assert (ids_at_signal(embedded, D1), embedded.table().incidents()) == ([1, 2, 3], [])
    embedded.table().rollback(partition={"day": D1})
    assert embedded.ids() == {D1: [1, 3]}


def test_a_commit_that_is_overwritten_during_its_call_is_made_again(embedded, monkeypatch):
    embedded.send(orders({D1: [1]}))
    once(monkeypatch, Publications, "conclude", lambda: overwrite(embedded, 1))

    embedded.send(orders({D1: [2]}))

    assert (embedded.ids(), embedded.signals()[str(D1)]["version"]) == ({D1: [2]}, 2)


def test_an_overwritten_commit_is_found_behind_later_ones_with_what_the_other_writer_changed(embedded):
    embedded.send(orders({D1: [1], D2: [2]}))
    log = Log(embedded.location())
    write_deltalake(embedded.location(), orders({D2: [9]}), mode="append")
    theirs = log.read(1)
    log.path(1).unlink()
    embedded.send(orders({D1: [3]}))
    embedded.send(orders({D3: [4]}))

    log.write(1, theirs)

    assert (list(embedded.signals()), len(embedded.table().incidents())) == ([str(D3)], 2)


def test_sparks_compaction_in_the_place_of_waps_commit_withdraws_the_signal(spark):
    def run(id_):
        source = spark.csv(orders({D1: [id_]}), f"{id_}.csv")
        return spark.wap("run", "orders", source, "--mode", "append", "--engine", "embedded").status

    table, log = SparkTable(spark), Log(spark.location())
    assert [run(1), run(2)] == [0, 0]
    table.sql("OPTIMIZE {}")
    # Spark has found version 2 free, and its put is still on the way.
    delayed = {path: path.read_bytes() for path in log.folder.glob(f"*{2:020}*")}
    for path in delayed:
        path.unlink()
    assert run(3) == 0
    for path, content in delayed.items():
        path.write_bytes(content)

    assert (spark.signals(), len(spark.table().incidents())) == ({}, 1)
    assert (run(3), table.ids(), ids_at_signal(spark, D1)) == (0, {D1: [1, 2, 3]}, [1, 2, 3])


def test_a_commit_that_is_overwritten_on_s3_loses_its_signal(cloud):
    for id_ in (1, 2):
        cloud.send(orders({D1: [id_]}))
    key = f"{cloud.location().split('/', 3)[3]}/_delta_log/{1:020}.json"
    cloud.s3.client.put_object(Bucket="lake", Key=key, Body=b'{"commitInfo":{"operation":"OPTIMIZE"}}\n')
    assert cloud.signals() == {}


def aged_log(play, **properties):
    """Returns a log of 40 days, whose next commit is the twentieth. Its tombstone is 20 days old."""
    play.send(orders({D1: [1]}))
    log = Log(play.location())
    log.set(**properties)
    log.fill_to(9)
    play.send(orders({D2: [2]}))
    tombstone = {"path": "old.parquet", "deletionTimestamp": int(time.time() - 20 * DAY) * 1000, "dataChange": True}
    log.commit({"remove": {**tombstone, "partitionValues": {"day": "2020-01-01"}}})
    log.fill_to(19)
    log.age(40)
    return log


@pytest.mark.parametrize(
    ("properties", "oldest", "tombstones"),
    [
        ({}, 10, 0),
        ({"enableExpiredLogCleanup": "false"}, 0, 0),
        ({"enableExpiredLogCleanup": "FALSE"}, 0, 0),
        ({"logRetentionDuration": "365 days", "deletedFileRetentionDuration": "90 days"}, 0, 1),
        ({"logRetentionDuration": "INTERVAL 5 Weeks 6 days", "deletedFileRetentionDuration": "interval 3 weeks"}, 0, 1),
        ({"logRetentionDuration": "35 days", "deletedFileRetentionDuration": "2 WEEKS"}, 10, 0),
        ({"logRetentionDuration": "1 month", "deletedFileRetentionDuration": "a while"}, 0, 1),
    ],
)
def test_the_log_keeps_what_the_table_says(embedded, properties, oldest, tombstones):
    log = aged_log(embedded, **properties)
    stated = DeltaTable(embedded.location()).metadata()

    embedded.send(orders({D3: [3]}))

    assert (log.versions()[0], len(log.checkpointed(20, "remove"))) == (oldest, tombstones)
    assert DeltaTable(embedded.location(), version=oldest).version() == oldest
    now = DeltaTable(embedded.location()).metadata()
    assert (now.configuration, now.id, embedded.ids()) == (stated.configuration, stated.id, {D1: [1], D2: [2], D3: [3]})


@pytest.mark.parametrize(("kept", "writers"), [("30 days", {"other"}), ("10 DAYS", set())])
def test_a_checkpoint_keeps_the_transaction_ids_that_the_table_says(embedded, kept, writers):
    embedded.send(orders({D1: [1]}))
    log = Log(embedded.location())
    log.set(setTransactionRetentionDuration=kept, checkpointInterval="3")
    log.commit({"txn": {"appId": "other", "version": 1, "lastUpdated": int(time.time() - 20 * DAY) * 1000}})
    embedded.send(orders({D1: [2]}))
    assert {each["appId"] for each in log.checkpointed(3, "txn")} == {*writers, log.last("txn")["appId"]}


@pytest.mark.parametrize(("as_json", "as_struct"), [(True, False), (False, True)])
def test_a_checkpoint_has_statistics_in_the_form_that_the_table_says(embedded, as_json, as_struct):
    embedded.send(orders({D1: [1]}))
    log = Log(embedded.location())
    log.set(
        checkpointInterval="2", checkpoint_writeStatsAsJson=f"{as_json}", checkpoint_writeStatsAsStruct=f"{as_struct}"
    )
    embedded.send(orders({D1: [2]}))
    (add,) = log.checkpointed(2, "add")
    assert (bool(add.get("stats")), bool(add.get("stats_parsed"))) == (as_json, as_struct)


def test_the_log_is_checkpointed_and_cleaned_up_on_s3(cloud):
    stated = {"checkpointInterval": "1", "logRetentionDuration": "0 days", "deletedFileRetentionDuration": "0 days"}
    configuration = {f"delta.{name}": value for name, value in stated.items()}
    write_deltalake(cloud.location(), orders({D1: [1]}), partition_by=["day"], configuration=configuration)
    for id_ in (2, 3):
        cloud.send(orders({D1: [id_]}))
    names = {key.rpartition("/")[2] for key in cloud.s3.keys_under(f"{cloud.location()}/_delta_log/")}
    assert (names, cloud.ids()) == ({f"{2:020}.json", f"{2:020}.checkpoint.parquet", "_last_checkpoint"}, {D1: [3]})


@pytest.mark.parametrize(
    ("text", "hours"),
    [("1.5 seconds", 1.5 / 3600), ("1 day -2 hours", 22), ("0 months 1 hour", 1), ("-1 day", None), ("", None)],
)
def test_a_duration_is_read_as_delta_reads_it(text, hours):
    assert Properties({"a": text}).duration("a") == (hours and timedelta(hours=hours))


def test_the_mirror_keeps_its_log_and_its_files_as_its_properties_say(embedded):
    embedded.send(orders({D1: [1]}))
    log = Log(embedded.location("_wap/signals"))
    log.set(enableExpiredLogCleanup="false", checkpointInterval="2", deletedFileRetentionDuration="90 days")
    for id_ in (2, 3, 4):
        log.age(40)
        embedded.send(orders({D1: [id_]}))
    assert (log.versions(), len(log.checkpointed(4, "remove"))) == ([0, 1, 2, 3, 4], 3)


def test_a_version_that_has_a_commit_and_no_checkpoint_counts_as_expired(embedded):
    embedded.send(orders({D1: [1]}))
    log = Log(embedded.location())
    log.fill_to(3)
    embedded.send(orders({D2: [2]}))
    write_deltalake(embedded.location(), orders({D2: [9]}), mode="append")
    log.set(checkpointInterval="10")
    log.fill_to(10)
    log.checkpoint()
    log.drop_before(5)

    assert list(embedded.signals()) == [str(D1)]
    assert embedded.wap("run", "orders", embedded.csv(orders({D3: [3]}))).status == 0


@pytest.mark.parametrize("by", ["wap", "another"])
def test_a_signal_moves_on_when_its_version_leaves_the_log(embedded, by):
    log = aged_log(embedded)
    changes = embedded.table().changes(0)
    if by == "wap":
        embedded.send(orders({D3: [3]}))
    else:
        embedded.signals()
        log.drop_before(10)
        embedded.wap("status")

    assert ids_at_signal(embedded, D1, embedded.mirrored()) == ids_at_signal(embedded, D1) == [1]
    assert [str(change.key) for change in embedded.table().changes(changes[-1].cursor)] == [f"day={D3}"] * (by == "wap")


@pytest.mark.parametrize(
    ("properties", "days", "versions"),
    [
        ({}, 3, [0, 2]),
        ({}, 4, [3, 3]),
        ({"deletedFileRetentionDuration": "90 days"}, 14, [0, 2]),
        ({"deletedFileRetentionDuration": "90 days"}, 16, [3, 3]),
    ],
)
def test_signals_move_on_together_after_half_of_the_shorter_retention(embedded, properties, days, versions):
    embedded.send(orders({D1: [1]}))
    log = Log(embedded.location())
    log.set(**properties)
    embedded.send(orders({D2: [2]}))
    log.age(days)
    log.commit()
    assert [signal["version"] for signal in embedded.signals().values()] == versions


def test_versions_that_spark_finds_too_old_stop_neither_wap_nor_a_reader(spark):
    table = SparkTable(spark).create(layout="").insert([1], [2])
    spark.table().adopt()
    Log(spark.location()).age(10)

    table.sql("DELETE FROM {} WHERE id = 2")  # wap compares the rows with those of ten days ago

    ((day, signal),) = spark.signals().items()
    assert (day, table.sql(f"SELECT id FROM {{}} VERSION AS OF {signal['version']}").collect()) == (str(D1), [(1,)])


def test_a_signal_moves_on_when_its_files_are_compacted(embedded):
    for ids in ({D1: [1], D2: [5]}, {D1: [2]}):
        embedded.send(orders(ids), mode="append")
    DeltaTable(embedded.location()).optimize.compact()
    DeltaTable(embedded.location()).vacuum(0, dry_run=False, enforce_retention_duration=False)

    assert (ids_at_signal(embedded, D1), embedded.signals()[str(D2)]["version"]) == ([1, 2], 0)


def test_spark_reads_waps_checkpoint_after_its_own_at_once(spark):
    table = SparkTable(spark).create(checkpointInterval="1", deletedFileRetentionDuration="20 days").insert([1])
    pointer = spark.location() / "_delta_log/_last_checkpoint"
    assert pointer.with_name("._last_checkpoint.crc").exists()

    assert spark.wap("run", "orders", spark.csv(orders({D1: [2]})), "--engine", "embedded").status == 0

    # Spark's reader checks a file against the checksum beside it.
    hadoop = spark.session._jvm.org.apache.hadoop
    path = hadoop.fs.Path(pointer.as_uri())
    stream = path.getFileSystem(hadoop.conf.Configuration()).open(path)
    assert b'"version": 2' in stream.readAllBytes()
    spark.session._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    assert table.ids() == {D1: [2]}
