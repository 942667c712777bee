"""Change feeds, merges of some columns, and what a merge rewrites."""

import json
import shutil
from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.playground import D1, D2, D3, checks_of, orders
from wap.core.model.retention import Retention

COLUMNS = {"day": "date", "id": "bigint", "amount": "bigint", "seq": "bigint", "op": "string"}
CHANGES = {"order_by": "seq", "delete_when": "op = 'D'", "except": ["op"]}


def fed(play, changes=None, **others):
    stated = {"mode": "merge", "key": ["id"], "key_scope": "table", "columns": COLUMNS, **others}
    play.contract(changes=CHANGES | (changes or {}), **stated)


def feed(*changes):
    """Each change is (day, id, amount, seq, op)."""
    schema = pa.schema({"day": pa.date32(), "id": "int64", "amount": "int64", "seq": "int64", "op": pa.string()})
    return pa.Table.from_pylist([dict(zip(schema.names, change, strict=True)) for change in changes], schema)


def rows_of(play, *names):
    return sorted(tuple(row[name] for name in names) for row in play.published())


def failures(report):
    checks = (check for partition in report["partitions"] for check in partition["checks"])
    return [check["message"] for check in checks if check["status"] in ("fail", "error")]


def files(play):
    return {uri.rpartition("/")[2] for uri in DeltaTable(play.location()).file_uris()}


def test_a_delete_is_remembered_and_an_emptied_partition_is_signalled(play):
    fed(play, {"except": ["op", "seq"]}, rules={"positive": "amount > 0", "known": "op IN ('I', 'U', 'D')"})
    play.send(feed((D1, 1, 5, 1, "I"), (D1, 2, 5, 2, "I"), (D2, 3, 5, 3, "I"), (D2, 1, 6, 4, "U")))

    report = play.send(feed((None, 2, None, 9, "D"), (None, 4, None, 9, "D"), (D2, 3, 7, 2, "U")))
    late = play.send(feed((D3, 2, 8, 8, "U"), (D2, 4, 8, 8, "I"), (D2, 3, 9, 10, "U")))

    assert failures(report) == failures(late) == []
    assert play.published()[0].keys() == {"day", "id", "amount"}
    assert rows_of(play, "day", "id", "amount") == [(D2, 1, 6), (D2, 3, 9)]
    assert {day: signal["rows"] for day, signal in play.signals().items()} == {str(D1): 0, str(D2): 2, str(D3): 0}
    assert play.mirrored().keys() == play.signals().keys()


def test_history_takes_a_late_change_between_two_versions(play):
    fed(play, {"order_by": ["seq", "amount"], "history": True})
    play.send(feed((D1, 1, 5, 1, "I"), (D2, 1, 7, 5, "U"), (D2, 1, 0, 8, "D"), (D2, 1, 7, 5, "U")))

    assert failures(play.send(feed((D1, 1, 6, 3, "U"), (D2, 1, 9, 9, "I")))) == []
    found = [(row["day"], row["valid_from"]["seq"], row["valid_to"]) for row in play.published()]
    assert sorted(found, key=lambda row: row[1]) == [
        (D1, 1, {"seq": 3, "amount": 6}),
        (D1, 3, {"seq": 5, "amount": 7}),
        (D2, 5, {"seq": 8, "amount": 0}),
        (D2, 9, None),
    ]


def test_changes_that_cannot_be_put_in_order_are_held_and_cannot_be_overridden(play):
    fed(play)
    days = [D1 + timedelta(number) for number in range(6)]
    play.send(feed((days[0], 0, 5, 1, "I"), (days[1], 1, None, 1, "D"), (days[5], 5, 5, 1, "I")))

    report = play.send(
        feed(
            *[(days[0], 0, 6, 1, "U"), (days[1], 1, 6, 1, "I"), (days[2], 2, 6, 1, "U"), (days[2], 2, 7, 1, "U")],
            *[(days[3], 3, 6, None, "I"), (days[4], None, 6, 1, "D"), (days[5], 5, 5, 1, "U"), (days[5], 5, 5, 1, "I")],
        )
    )

    assert [each["verdict"] for each in report["partitions"]] == ["fail"] * 5 + ["pass"]
    assert sum("a different change has the same key and seq" in message for message in failures(report)) == 3
    assert rows_of(play, "id", "amount") == [(0, 5), (5, 5)]
    with pytest.raises(wap.UsageError, match="cannot be overridden"):
        play.table().override(report["batch"], partition={"day": days[0]}, by="ops", reason="why not")


def test_deltas_change_feed_is_a_source_as_it_is(embedded):
    source, first = embedded.root / "source", orders({D1: [1, 2, 3], D2: [4]})
    write_deltalake(source, first, configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(source).delete("id = 2")
    DeltaTable(source).update({"id": "30", "amount": "9"}, predicate="id = 3")
    write_deltalake(source, orders({D3: [4]}), mode="overwrite", predicate="id = 4")

    def version(number):
        return DeltaTable(source).load_cdf(starting_version=number, ending_version=number)

    embedded.contract(mode="merge", key=["id"], key_scope="table")
    assert "state changes: {order_by: _commit_version}" in failures(embedded.send(version(0)))[0]
    embedded.contract(mode="merge", key=["id"], key_scope="table", changes={"order_by": "_commit_version"})
    for number in (3, 1, 0, 2):
        embedded.table().run(version(number))

    assert embedded.ids() == {D1: [1, 30], D3: [4]}
    assert embedded.published()[0].keys() == set(first.column_names)


def test_a_feed_that_would_be_misread_is_held_with_the_next_step(embedded):
    fed(embedded, key_scope=None)
    embedded.send(feed((D1, 1, 5, 1, "I"), (D1, 2, 5, 1, "I")))

    assert "state key_scope: table" in failures(embedded.send(feed((D2, 1, 5, 2, "U"))))[0]
    assert "without --mode append" in failures(embedded.send(feed((D1, 3, 5, 2, "D")), mode="append"))[0]
    assert "lacks seq" in " ".join(failures(embedded.send(feed((D1, 1, 5, 2, "U")).drop_columns("seq"))))
    assert "no column op" in " ".join(failures(embedded.send(feed((D1, 1, 5, 2, "U")).drop_columns("op"))))
    assert failures(embedded.send(feed((D1, 1, 5, 2, "U")).drop_columns("amount"))) == [
        "amount is in the table, but not in the batch"
    ]
    assert failures(embedded.send(feed((None, 2, 5, 2, "D")).drop_columns("amount"))) == []
    fed(embedded, key_scope="partition")
    assert "Send day with each delete" in failures(embedded.send(feed((None, 1, None, 3, "D"))))[0]
    assert rows_of(embedded, "day", "id", "seq") == [(D1, 1, 1)]


def test_a_quarantine_sets_no_delete_aside_and_the_other_commands_read_a_feed(embedded):
    rules = {"positive": {"check": "amount > 0", "on_fail": "quarantine", "mostly": 0.5}, "small": "amount < 100"}
    fed(embedded, {"history": True}, rules=rules | {"known": "op <> 'X'"}, budget="1m", anomalies=True)
    table = embedded.table()
    embedded.send(feed((D1, 1, 5, 1, "I"), (D1, 2, 5, 2, "I"), (D1, 3, -1, 3, "I"), (D1, 1, None, 4, "D")))
    held = embedded.send(feed((D1, 2, 500, 5, "U"), (D1, 5, 5, 6, "X")))

    assert rows_of(embedded, "id", "valid_from", "valid_to") == [(1, 1, 4), (2, 2, None)]
    assert sorted(table.rows(held["batch"]).read_all()["id"].to_pylist()) == [2, 5]
    assert embedded.wap("explain", "orders").status == 0
    assert "dedup" not in embedded.wap("repair", "orders", "--dry-run").out
    table.override(held["batch"], partition={"day": D1}, by="ops", reason="it is real")
    assert failures(embedded.send(feed((D1, 5, None, 7, "D"), (D1, 6, 5, 8, "I")))) == []
    assert checks_of(embedded.wap("backtest", "orders").json["partitions"][0]).keys() >= {"key", "small"}
    assert "known" not in embedded.wap("backtest", "orders").checks
    assert table.backtest(feed((D1, 1, 5, 1, "I"), (D1, 1, 6, 2, "U"))).to_json()["partitions"][0]["verdict"] == "pass"
    assert table.check(feed((D1, 1, 5, 1, "I"), (D1, 1, 6, 2, "U"), (None, 2, None, 3, "D"))).passed


def test_a_feed_that_deletes_an_unusual_share_is_held(embedded):
    fed(embedded, anomalies=True)
    embedded.send(feed(*((D1, id_, 5, 0, "I") for id_ in range(1000))))

    def deleting(ids):
        return embedded.send(feed(*((None, id_, None, 1, "D") for id_ in ids)))

    gross = deleting(range(600))
    usual = [deleting(range(start, start + 10)) for start in range(0, 90, 10)]
    unusual = deleting(range(100, 300))

    assert failures(gross) == [
        "the batch deletes 600 of the table's 1,000 keys (60.0%); the most in 1 earlier merge was 0.0%"
    ]
    assert not any(map(failures, usual)) and "200 of the table's 910 keys (22.0%)" in failures(unusual)[0]
    assert len(embedded.published()) == 910
    assert "deletes 200" in embedded.wap("explain", "orders", as_json=False).out
    embedded.table().override(unusual["batch"], partition={"day": D1}, by="ops", reason="a purge")
    assert not failures(deleting(range(300, 500))) and len(embedded.published()) == 510


def test_deletes_outlive_gc_and_a_lost_ledger(embedded, monkeypatch):
    monkeypatch.setattr(Retention, "abandoned_before", property(lambda self: self.now))
    fed(embedded)
    for id_ in range(9):
        embedded.send(feed((D1, id_, None, 5, "D"), (D1, 100, id_, id_, "U")))
    embedded.wap("gc", "--retention", "0")

    def layers():
        return [folder for folder in embedded.staged_batches() if folder.name.startswith("changes-")]

    assert len(layers()) <= 3 and not failures(embedded.send(feed(*((D1, id_, 5, 4, "I") for id_ in range(9)))))
    for file in (embedded.root / "warehouse/_wap").glob("ledger.db*"):
        file.unlink()
    assert embedded.wap("adopt", "orders").status == 0
    embedded.wap("gc", "--retention", "0")
    assert not failures(embedded.send(feed((D1, 1, 5, 3, "I"), (D1, 2, 5, 6, "I"), (D1, 50, None, 1, "D"))))
    assert embedded.ids() == {D1: [2, 100]}
    shutil.rmtree(layers()[-1])
    held = embedded.send(feed((D2, 50, 5, 0, "I")))
    assert "were changed or removed" in failures(held)[0]
    embedded.table().override(held["batch"], partition={"day": D1}, by="ops", reason="it is gone")
    assert not failures(embedded.send(feed((D2, 51, 5, 0, "I"))))


def test_rows_keep_their_positions_when_the_contract_changes(embedded):
    def sent(changes, *rows, seq="int64"):
        fed(embedded, changes, columns=None)
        rows = feed(*rows)
        rows = rows.set_column(3, "seq", rows["seq"].cast(seq)).append_column("step", pa.array([1] * len(rows)))
        assert not failures(embedded.send(rows))

    beside, inside = {"except": ["op", "step", "seq"]}, {"except": ["op", "step"]}
    sent(beside, (D1, 1, 5, 5, "I"), (D1, 2, 5, 3 * 10**9, "I"), (D1, 3, None, 3, "D"))
    sent(beside, (D1, 2, 0, 4, "U"), seq="int32")
    sent(inside, (D1, 1, 0, 4, "U"), (D1, 3, 5, 5, "I"), (D1, 4, 5, 5, "I"))
    sent(inside | {"order_by": ["seq", "step"]}, *((D1, id_, 0, 4, "U") for id_ in (1, 2, 3, 4)))

    assert rows_of(embedded, "id", "amount") == [(1, 5), (2, 5), (3, 5), (4, 5)]


def test_history_can_start_on_a_table_that_has_rows(play):
    write_deltalake(play.location(), feed((D1, 1, 5, 0, ""), (D1, 2, 5, 0, "")).select([0, 1, 2]), partition_by=["day"])
    fed(play, {"except": ["op", "seq"]})
    play.send(feed((D1, 3, 5, 5, "I")))
    fed(play, {"except": ["op", "seq"], "history": True})

    assert not failures(play.send(feed((D1, 1, 6, 3, "U"), (D1, 3, 4, 3, "U"))))
    assert {(row["id"], row["amount"]): (row["valid_from"], row["valid_to"]) for row in play.published()} == {
        (1, 5): (None, 3),
        (1, 6): (3, None),
        (2, 5): (None, None),
        (3, 4): (3, 5),
        (3, 5): (5, None),
    }


def test_a_history_that_would_be_spoilt_is_held(embedded):
    twice = feed((D1, 1, 5, 0, ""), (D1, 1, 6, 0, "")).select([0, 1, 2])
    write_deltalake(embedded.location(), twice, partition_by=["day"])
    fed(embedded, {"history": True})
    assert failures(embedded.send(feed((D1, 2, 5, 1, "I")))) == ["(id, valid_from) is repeated in 2 of 3 rows"]
    embedded.send(feed((D2, 3, 5, 1, "I")))
    fed(embedded, {"history": True, "order_by": ["seq", "amount"]})
    assert "Give order_by its earlier columns" in failures(embedded.send(feed((D2, 3, 5, 2, "U"))))[-1]


def test_deletes_do_not_keep_a_partition_from_being_completed(embedded):
    fed(embedded, rules={"some": "sum(amount) > 0"})
    embedded.send(feed((D1, 1, 5, 1, "I"), (D1, 1, None, 2, "D")))

    assert embedded.wap("complete", "orders", "--partition", f"day={D1}").status == 0
    assert not failures(embedded.send(feed((D2, 2, 5, 1, "I"), (None, 3, None, 1, "D")), complete=True))
    assert [(each["rows"], each["complete"]) for each in embedded.signals().values()] == [(0, True), (1, True)]


def test_a_rollback_to_a_replacement_finds_the_deletes_from_before_it(embedded, monkeypatch):
    monkeypatch.setattr(Retention, "abandoned_before", property(lambda self: self.now))
    fed(embedded)
    embedded.send(feed((D1, 1, None, 5, "D"), (D1, 2, 5, 5, "I")), batch_id="first")
    embedded.send(feed((D1, 2, 6, 6, "I")).drop_columns("op"), mode="replace")
    embedded.wap("gc", "--retention", "0")
    embedded.send(feed((D1, 3, None, 7, "D")), batch_id="last")
    embedded.wap("gc", "--retention", "0")

    embedded.table().rollback(batch="last")

    assert not failures(embedded.send(feed((D1, 1, 5, 4, "I")))) and embedded.ids() == {D1: [2]}


def test_whole_rows_that_are_published_late_yield_only_the_newer_columns(embedded):
    embedded.contract(mode="merge", key=["id"], key_scope="table", missing_columns="keep")
    embedded.send(orders({D1: [1]}))
    older = embedded.table().write(orders({D1: [1, 2]}, amount=7))
    embedded.send(pa.table({"day": [D2], "id": [1], "zip": ["99999"]}))
    embedded.send(pa.table({"day": [D3], "id": [1]}))

    embedded.table().publish(older)

    assert rows_of(embedded, "day", "id", "zip", "amount") == [(D1, 2, "10001", 7), (D3, 1, "99999", 7)]


def test_a_feed_need_not_have_a_column_that_is_optional_or_was_rolled_back(embedded):
    fed(embedded, columns=None)

    def sent(*records):
        lines = "\n".join(json.dumps({"day": str(D1), "seq": 1, "op": "I", **record}) for record in records)
        return failures(embedded.wap("run", "orders", embedded.file("feed.jsonl", lines)).json)

    assert not sent({"id": 1, "amount": 5, "note": "x"}, {"id": 2, "amount": 5}, {"id": 3, "op": "D"})
    assert not sent({"id": 4, "amount": 5})
    assert sent({"id": 1, "seq": 2, "note": "y"}) == ["amount is in the table, but not in the batch"]
    rows = feed((D1, 5, 5, 1, "I")).append_column("note", pa.array(["z"]))
    embedded.table().rollback(batch=embedded.send(rows.append_column("extra", pa.array([1])))["batch"])
    assert not failures(embedded.send(rows)) and embedded.ids() == {D1: [1, 2, 4, 5]}


def test_a_merge_of_some_columns_leaves_the_others(play):
    play.contract(mode="merge", key=["id"], key_scope="table", missing_columns="keep", rules={"known": "zip <> ''"})
    table = play.table()
    play.send(orders({D1: [1, 2, 3]}))
    older = table.write(play.native(orders({D1: [1, 2]}, amount=7).drop_columns("zip")))
    play.send(pa.table({"day": [D2], "id": [1], "zip": ["99999"]}))

    table.publish(older)
    new = play.send(orders({D1: [9]}).drop_columns("zip"))

    assert rows_of(play, "day", "id", "zip", "amount") == [
        (D1, 2, "10001", 7),
        (D1, 3, "10001", 5),
        (D2, 1, "99999", 7),
    ]
    checks = checks_of(new["partitions"][0])
    assert checks["schema"]["message"] == "the batch lacks zip, which is null in the 1 row that it adds"
    assert checks["known"]["status"] == "fail"


def test_json_records_that_leave_a_column_out_null_nothing(embedded):
    embedded.contract(mode="merge", key=["id"], missing_columns="keep")
    embedded.send(orders({D1: [1, 2]}))

    def sent(*records):
        lines = "\n".join(json.dumps({"day": str(D1), **record}) for record in records)
        return embedded.wap("run", "orders", embedded.file("part.jsonl", lines))

    assert "only some records have zip" in failures(sent({"id": 1, "zip": "1"}, {"id": 2, "amount": 1}).json)[0]
    assert sent({"id": 1, "zip": None}).status == sent({"id": 2, "amount": 1}).status == 0
    assert rows_of(embedded, "id", "zip", "amount") == [(1, None, 5), (2, "10001", 1)]


def test_a_merge_rewrites_only_the_files_with_its_keys(play):
    play.contract(key=["id"], rules={"positive": "amount > 0"})
    for ids in ([1, 9], [2, 8]):
        write_deltalake(play.location(), orders({D1: ids}), mode="append", partition_by=["day"])
    before = files(play)
    play.table().adopt()

    play.send(orders({D1: [8, 5]}, amount=7), mode="merge")

    assert len(before & files(play)) == 1
    assert rows_of(play, "id", "amount") == [(1, 5), (2, 5), (5, 7), (8, 7), (9, 5)]
    assert play.signals()[str(D1)]["rows"] == 5


def test_rollback_and_gc_follow_the_files_that_merges_left(embedded, monkeypatch):
    monkeypatch.setattr(Retention, "abandoned_before", property(lambda self: self.now))
    embedded.contract(mode="merge", key=["id"])
    table, sent = embedded.table(), {"a": [1, 2], "b": [3], "c": [3, 4], "d": [4], "e": [1]}
    for amount, (batch, ids) in enumerate(sent.items()):
        embedded.send(orders({D1: ids}, amount), batch_id=batch)
    DeltaTable(embedded.location()).vacuum(0, dry_run=False, enforce_retention_duration=False)

    table.rollback(batch="e")
    removed = embedded.wap("gc", "--retention", "0").json["removed"]
    embedded.send(orders({D1: [2]}, 9), batch_id="f")
    DeltaTable(embedded.location()).vacuum(0, dry_run=False, enforce_retention_duration=False)
    table.rollback(batch="f")

    assert {each["batch"] for each in removed} == {"b", "c", "e"}
    assert rows_of(embedded, "id", "amount") == [(1, 0), (2, 0), (3, 2), (4, 3)]


def test_a_compaction_between_audit_and_publication_doubles_no_row(embedded):
    embedded.contract(mode="merge", key=["id"])
    table = embedded.table()
    for id_ in (1, 2):
        embedded.send(orders({D1: [id_]}))
    table.audit(batch := table.write(orders({D1: [2]}, 7)))
    DeltaTable(embedded.location()).optimize.compact()

    table.publish(batch)

    assert rows_of(embedded, "id", "amount") == [(1, 5), (2, 7)]


def test_a_history_is_not_wiped_out_when_the_contract_stops_asking_for_it(embedded):
    fed(embedded, {"history": True})
    embedded.send(feed((D1, 1, 5, 1, "I"), (D1, 1, 6, 2, "U")))
    fed(embedded)

    assert "State history: true" in failures(embedded.send(feed((D1, 1, None, 3, "D"))))[0]
    assert len(embedded.published()) == 2
