"""A signal does not outlive its files, and a file that is changed or deleted is never published or read as good."""

import json
import os
import shutil
import struct
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.playground import D1, D2, D3, Playground, arrow_of, checks_of
from tests.services.s3 import BUCKET
from wap.adapters.staging import sealed as staging
from wap.adapters.storage import bucket, store
from wap.adapters.storage.disk import Disk
from wap.core.location import S3Settings, locate
from wap.gate.state import verify

GOOD = 1234567
COLUMNS = {"day": "date", "id": "bigint", "amount": "bigint"}
MODES = ["replace", "append", "merge"]


def start(play, mode="replace"):
    play.contract(columns=COLUMNS, rules={"positive": "amount > 0"}, mode=mode, key=["id"] if mode == "merge" else None)


def source(play, name, *rows):
    return play.file(name, "day,id,amount\n" + "".join(f"{day},{id_},{amount}\n" for day, id_, amount in rows))


def run(play, path, *options):
    return play.wap("run", "orders", path, *options)


def read(play, **partition):
    rows = play.table().read(**partition)
    rows = arrow_of(rows)
    return sorted((row["day"], row["id"], row["amount"]) for row in rows.to_pylist())


def live_file(play, day=D1, position=0):
    adds = pa.table(DeltaTable(play.location()).get_add_actions(flatten=True)).to_pylist()
    return sorted(add["path"] for add in adds if add["partition.day"] == day)[position]


def negated(content):
    assert struct.pack("<q", GOOD) in content
    return content.replace(struct.pack("<q", GOOD), struct.pack("<q", -GOOD))


def change(play, path):
    """Overwrites the amount in place, so that every hard link to the file has the change."""
    if isinstance(play.location(), Path):
        Path(path).write_bytes(negated(Path(path).read_bytes()))
    else:
        named = {"Bucket": BUCKET, "Key": path.removeprefix(f"s3://{BUCKET}/")}
        play.s3.client.put_object(**named, Body=negated(play.s3.client.get_object(**named)["Body"].read()))


def delete(play, path):
    if isinstance(play.location(), Path):
        Path(path).unlink()
    else:
        play.s3.client.delete_object(Bucket=BUCKET, Key=path.removeprefix(f"s3://{BUCKET}/"))


def damage(play, how, day=D1, position=0):
    name = live_file(play, day, position)
    how(play, f"{play.location()}/{name}")
    return name


def staged_file(play):
    if isinstance(play.location(), Path):
        return next(play.staged_batches()[0].glob("*.parquet"))
    folder = f"{play.warehouse}/_wap/staging/orders/"
    return folder + next(key for key in play.s3.keys_under(folder) if key.endswith(".parquet"))


def refuses_a_changed_staged_file(play):
    start(play)
    path = source(play, "a.csv", (D1, 1, GOOD))
    play.table().audit(play.table().write(path, batch_id="a"))
    change(play, staged_file(play))

    refused = play.wap("publish", "orders", "a")

    assert (refused.status, play.signals()) == (2, {})
    assert "no longer as wap wrote it" in refused.err
    assert run(play, source(play, "other.csv", (D1, 1, 5)), "--batch-id", "a").status == 2
    assert run(play, path, "--batch-id", "a").status == 0
    assert read(play) == [(D1, 1, GOOD)]


def test_a_staged_file_that_changes_and_keeps_its_size_is_refused(play):
    refuses_a_changed_staged_file(play)


def test_a_staged_file_that_changes_on_s3_is_refused(cloud):
    refuses_a_changed_staged_file(cloud)


def test_a_changed_and_a_deleted_file_lose_their_signals_until_the_source_is_run_again(play):
    start(play)
    rows = [(D1, 1, GOOD), (D2, 2, GOOD), (D3, 3, GOOD)]
    run(play, path := source(play, "a.csv", *rows))
    names = [damage(play, change, D1), damage(play, delete, D2)]

    assert play.wap("watch").json[0]["held"] == 2

    assert list(play.signals()) == list(play.mirrored()) == ["2024-03-03"]
    told = [incident["causes"][0]["evidence"] for incident in play.wap("incidents", "orders").json]
    assert f"{names[0]} was changed" in told[0]
    assert f"{names[1]} was deleted" in told[1]
    assert read(play) == [(D3, 3, GOOD)]
    assert run(play, path).status == 0
    assert (read(play), play.wap("incidents", "orders").json) == (rows, [])


@pytest.mark.parametrize("how", [change, delete])
@pytest.mark.parametrize("call", ["read", "read_range", "wait", "ask"])
def test_no_consumer_gets_the_rows_of_a_damaged_file(embedded, call, how):
    start(embedded)
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD), (D2, 2, 5)))
    assert read(embedded) == [(D1, 1, GOOD), (D2, 2, 5)]
    name, table = damage(embedded, how), embedded.table()

    if call == "ask":
        assert table.ask("SELECT sum(amount) AS total FROM orders").rows.to_pylist() == [{"total": 5}]
    elif call == "read_range":
        assert table.read_range(D1, D2, allow_gaps=True).rows["amount"].to_pylist() == [5]
    else:
        with pytest.raises(wap.NotSignalled, match=name):
            table.read(day=D1) if call == "read" else table.wait(partition={"day": D1}, timeout=0)

    assert list(embedded.signals()) == ["2024-03-02"]
    assert [embedded.wap("watch").json[0]["held"] for _ in range(2)] == [1, 1]
    assert embedded.ledger("SELECT count(*) FROM incidents") == [(1,)]


def test_recheck_reads_every_file_and_signals_none_that_is_damaged(embedded, monkeypatch):
    embedded.contract(columns=COLUMNS)  # no rule would notice the change
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD)))
    embedded.wap("watch")
    path = embedded.location() / live_file(embedded)
    whole, before = path.read_bytes(), Disk().describe([path])
    change(embedded, path)
    describe = Disk.describe
    with monkeypatch.context() as patch:  # as when a disk's bits rot, no time of the file has moved
        patch.setattr(Disk, "describe", lambda own, paths: before if paths == [path] else describe(own, paths))

        found = embedded.wap("recheck", "orders")

    assert (found.status, embedded.signals()) == (1, {})
    assert path.name in found.checks["files"]["message"]
    overridden = embedded.wap("override", "orders", found.json["batch"], "--by", "ann", "--reason", "it will do")
    assert (overridden.status, embedded.signals()) == (2, {})
    path.write_bytes(whole)
    assert embedded.wap("recheck", "orders").status == 0
    assert (read(embedded), embedded.wap("incidents", "orders").json) == ([(D1, 1, GOOD)], [])


def test_a_change_that_sets_the_modification_time_back_is_noticed(embedded):
    start(embedded)
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD)))
    read(embedded)
    path = embedded.location() / live_file(embedded)
    before = path.stat()
    change(embedded, path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(wap.NotSignalled, match="was changed"):
        read(embedded, day=D1)


def brings_the_rows_back(play, mode, how, *, named=False, watched=False):
    start(play, mode)
    first, second = source(play, "a.csv", (D1, 1, GOOD), (D2, 2, 7)), source(play, "b.csv", (D1, 3, GOOD), (D3, 4, 8))
    ids = [("--batch-id", name) if named else () for name in "ab"]
    assert [run(play, first, *ids[0]).status, run(play, second, *ids[1]).status] == [0, 0]
    rows = read(play)
    assert len(rows) == (3 if mode == "replace" else 4)
    for _ in range(2):  # a file that was restored can be restored again
        damage(play, how, position=-1)
        if watched:
            assert play.wap("watch").json[0]["held"] == 1

        assert run(play, second, *ids[1]).status == 0

        assert (read(play), play.wap("incidents", "orders").json) == (rows, [])


@pytest.mark.parametrize(("named", "watched"), [(False, False), (True, True)])
@pytest.mark.parametrize("how", [change, delete])
@pytest.mark.parametrize("mode", MODES)
def test_running_the_source_again_brings_its_rows_back_once(embedded, mode, how, named, watched):
    brings_the_rows_back(embedded, mode, how, named=named, watched=watched)


def test_spark_merges_again_to_bring_the_rows_back(spark):
    start(spark, "merge")
    run(spark, source(spark, "a.csv", (D1, 1, GOOD), (D1, 2, 4)))
    run(spark, path := source(spark, "b.csv", (D1, 2, 5)))
    damage(spark, change)

    assert run(spark, path).status == 0

    assert read(spark) == [(D1, 1, GOOD), (D1, 2, 5)]


@pytest.mark.parametrize(("mode", "how"), [("replace", delete), ("append", change), ("merge", change)])
def test_running_the_source_again_brings_its_rows_back_on_s3(cloud, mode, how):
    brings_the_rows_back(cloud, mode, how, watched=True)


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize("day", [D1, D2])
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_running_a_folder_again_brings_back_the_rows_of_one_of_its_files(embedded, mode, day, watched):
    start(embedded, mode)
    folder = source(embedded, "in/a.csv", (D1, 1, GOOD)).parent
    run(embedded, folder)
    source(embedded, "in/b.csv", (day, 2, 5))
    run(embedded, folder)
    damage(embedded, change)
    if watched:
        embedded.wap("watch")

    for _ in range(2):
        assert run(embedded, folder).status == 0
        assert read(embedded) == [(D1, 1, GOOD), (day, 2, 5)]

    source(embedded, "in/c.csv", (D1, 3, 6))
    assert run(embedded, folder).status == 0
    assert read(embedded) == sorted([(D1, 1, GOOD), (day, 2, 5), (D1, 3, 6)])


def test_a_merge_moves_no_key_out_of_a_partition_with_a_changed_file(embedded):
    embedded.contract(columns=COLUMNS, mode="merge", key=["id"], key_scope="table")
    run(embedded, first := source(embedded, "a.csv", (D1, 1, GOOD), (D1, 2, 5)))
    damage(embedded, change)

    assert (run(embedded, second := source(embedded, "b.csv", (D2, 2, 5))).status, embedded.signals()) == (1, {})

    assert [run(embedded, first).status, run(embedded, second).status] == [0, 0]
    assert read(embedded) == [(D1, 1, GOOD), (D2, 2, 5)]


def test_a_table_that_was_made_from_a_damaged_partition_loses_its_signal_too(embedded):
    start(embedded)
    embedded.contract("gold", columns=COLUMNS, upstream=["orders"])
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD)))
    embedded.table("gold").run(embedded.table().read(day=D1))
    damage(embedded, delete)

    embedded.wap("watch", "orders")

    assert embedded.signals("gold") == {}


def test_a_frame_that_is_sent_again_with_no_id_is_not_doubled(embedded):
    start(embedded, "append")
    frame = pa.table({"day": [D1], "id": [1], "amount": [GOOD]})
    embedded.send(frame)
    damage(embedded, change)

    embedded.send(frame)
    embedded.wap("recheck", "orders")

    assert read(embedded) == [(D1, 1, GOOD)]


def test_a_frame_that_is_sent_again_under_its_id_brings_its_rows_back(embedded):
    start(embedded, "append")
    frame = pa.table({"day": [D1, D2], "id": [1, 2], "amount": [GOOD, 5]})
    embedded.send(frame, batch_id="a")
    damage(embedded, change)

    embedded.send(frame, batch_id="a")

    assert read(embedded) == [(D1, 1, GOOD), (D2, 2, 5)]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_nothing_is_built_on_a_changed_file(embedded, mode):
    start(embedded, mode)
    run(embedded, first := source(embedded, "a.csv", (D1, 1, GOOD)))
    name = damage(embedded, change)

    held = run(embedded, second := source(embedded, "b.csv", (D1, 2, 5), (D2, 3, 6)))

    assert (held.status, held.verdicts, read(embedded)) == (1, ["fail", "pass"], [(D2, 3, 6)])
    assert name in checks_of(held.json["partitions"][0])["files"]["message"]
    assert [run(embedded, first).status, run(embedded, second).status] == [0, 0]
    assert read(embedded) == [(D1, 1, GOOD), (D1, 2, 5), (D2, 3, 6)]


def test_an_audited_append_is_held_once_the_file_beneath_it_is_found_changed(embedded):
    start(embedded, "append")
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD)))
    embedded.table().audit(batch := embedded.table().write(source(embedded, "b.csv", (D1, 2, 5))))
    damage(embedded, change)
    embedded.wap("watch")

    assert (embedded.wap("publish", "orders", batch).status, embedded.signals()) == (1, {})


def test_a_reference_is_not_checked_against_a_changed_file(embedded):
    start(embedded)
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD), (D2, 2, 5)))
    embedded.contract("refunds", columns=COLUMNS, references={"amount": "orders.amount"})
    damage(embedded, change)

    assert embedded.wap("run", "refunds", source(embedded, "r.csv", (D1, 1, -GOOD))).status == 1


def test_a_rollback_does_not_bring_a_changed_file_back(embedded):
    start(embedded)
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD)))
    damage(embedded, change)
    run(embedded, source(embedded, "b.csv", (D1, 1, 5)))

    refused = embedded.wap("rollback", "orders", "--partition", f"day={D1}")

    assert (refused.status, read(embedded)) == (2, [(D1, 1, 5)])
    assert "was changed outside wap" in refused.err


def test_a_copy_of_the_warehouse_has_new_times_and_keeps_its_signals_and_batches(embedded, tmp_path_factory):
    start(embedded)
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD)))
    embedded.table().audit(batch := embedded.table().write(source(embedded, "b.csv", (D2, 2, 5))))
    embedded.wap("watch")
    copy = Playground(tmp_path_factory.mktemp("copy"))
    shutil.copytree(embedded.root, copy.root, copy_function=shutil.copyfile, dirs_exist_ok=True)

    assert copy.wap("watch").json[0]["held"] == 0
    assert [copy.wap("publish", "orders", batch).status, copy.wap("recheck", "orders").status] == [0, 0]
    assert read(copy) == [(D1, 1, GOOD), (D2, 2, 5)]


def test_an_optimize_keeps_the_signal_and_its_file_is_verified_from_then_on(embedded):
    start(embedded, "append")
    for id_ in (1, 2):
        run(embedded, source(embedded, f"{id_}.csv", (D1, id_, GOOD)))
    embedded.wap("watch")
    DeltaTable(embedded.location()).optimize.compact()
    DeltaTable(embedded.location()).vacuum(0, dry_run=False, enforce_retention_duration=False)

    assert embedded.wap("watch").json[0]["held"] == 0
    assert read(embedded) == [(D1, 1, GOOD), (D1, 2, GOOD)]
    assert embedded.ledger("SELECT count(*) FROM files") == [(1,)]
    damage(embedded, change)
    assert embedded.wap("watch").json[0]["held"] == 1


def test_an_optimize_of_a_changed_file_does_not_hide_the_change(embedded):
    start(embedded, "append")
    for id_ in (1, 2):
        run(embedded, source(embedded, f"{id_}.csv", (D1, id_, GOOD), (D2, id_ + 2, 5)))
    damage(embedded, change)
    DeltaTable(embedded.location()).optimize.compact()

    assert read(embedded) == [(D2, 3, 5), (D2, 4, 5)]


def test_an_adopted_file_is_held_to_the_bytes_that_it_was_first_seen_with(embedded):
    start(embedded)
    rows = pa.table({"day": [D1, D2], "id": [1, 2], "amount": [GOOD, 5]})
    write_deltalake(embedded.location(), rows, partition_by=["day"])
    embedded.wap("adopt", "orders")
    embedded.wap("watch")
    damage(embedded, change)

    assert read(embedded) == [(D2, 2, 5)]


@pytest.mark.parametrize("mode", MODES)
def test_files_that_were_sealed_with_no_checksum_are_read_and_then_guarded(embedded, monkeypatch, mode):
    start(embedded, mode)
    with monkeypatch.context() as patch:
        patch.setattr(staging, "checksums", lambda _: {})
        batch = embedded.table().write(path := source(embedded, "a.csv", (D1, 1, GOOD)))
    commit = next(embedded.staged_batches()[0].glob("_delta_log/*.json"))
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        action.get("add", {}).pop("tags", None)
    commit.write_text("\n".join(map(json.dumps, actions)))
    embedded.table().publish(batch)
    assert read(embedded) == [(D1, 1, GOOD)]
    damage(embedded, change)

    assert embedded.wap("watch").json[0]["held"] == 1
    assert run(embedded, path).status == 0
    assert read(embedded) == [(D1, 1, GOOD)]


@pytest.mark.parametrize("mode", MODES)
def test_a_day_s_run_and_read_look_at_no_other_day_s_files(embedded, monkeypatch, mode):
    start(embedded, mode)
    run(embedded, source(embedded, "a.csv", (D1, 1, 5), (D2, 2, 5), (D3, 3, 5)))
    others = {embedded.location() / live_file(embedded, day) for day in (D1, D2)}
    seen, hashed, describe, checksums = [], [], Disk.describe, verify.checksums
    monkeypatch.setattr(Disk, "describe", lambda own, paths: seen.extend(paths) or describe(own, paths))
    monkeypatch.setattr(verify, "checksums", lambda paths: hashed.extend(paths) or checksums(paths))

    run(embedded, source(embedded, "b.csv", (D3, 4, 5)))
    assert read(embedded, day=D3) == read(embedded, day=D3)

    assert not others & set(seen)
    assert len(hashed) == len(set(hashed)) > 0


def test_a_call_reads_only_so_much_of_files_that_it_has_no_reason_to_doubt(embedded, monkeypatch):
    start(embedded)
    run(embedded, source(embedded, "a.csv", (D1, 1, GOOD), (D2, 2, GOOD), (D3, 3, GOOD)))
    monkeypatch.setattr(verify, "ROUTINE_READ_BYTES", 0)
    damage(embedded, change)

    assert read(embedded) == [(D2, 2, GOOD), (D3, 3, GOOD)]
    assert embedded.ledger("SELECT count(*) FROM files") == [(1,)]


def test_a_listing_on_s3_gives_the_fingerprints_that_single_requests_give(cloud, monkeypatch):
    folder = locate(cloud.warehouse, cloud.root, S3Settings())
    paths = [folder / f"wap-{number}" for number in range(4)]
    for path in paths[:3]:
        store(folder).create(path, path.name.encode())
    singly = store(folder).describe(paths)
    monkeypatch.setattr(bucket, "_WORTH_A_LISTING", 2)

    assert store(folder).describe(paths) == singly
    assert (len({each.fingerprint for each in singly[:3]}), singly[3]) == (3, None)
