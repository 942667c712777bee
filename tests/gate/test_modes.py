"""Append and merge: a partition is judged as it would be afterwards, and no retry or race doubles or loses a row."""

import shutil
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.interruptions import once, run_killed
from tests.playground import D1, D2, checks_of, orders
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.link import LinkCommitter
from wap.core.model.partition import PartitionKey
from wap.gate.audit.join import Joining


def amounts(play):
    return sorted((row["id"], int(row["amount"])) for row in play.published())


def test_an_append_is_judged_with_the_rows_that_are_there(play):
    play.contract(
        mode="append", key=["id"], rules={"small": {"check": "id < 90", "mostly": 0.5, "on_fail": "quarantine"}}
    )
    play.send(orders({D1: [1, 2], D2: [1]}))

    report = play.send(orders({D1: [3, 99], D2: [1]}).append_column("note", [["a", "b", "c"]]))

    assert [(p["rows"], p["verdict"], p["published"]) for p in report["partitions"]] == [
        (2, "warn", True),
        (1, "fail", False),
    ]
    assert play.ids() == {D1: [1, 2, 3], D2: [1]}
    assert [(signal["rows"], signal["complete"]) for signal in play.signals().values()] == [(3, False), (1, False)]
    assert [row["row"]["id"] for row in play.wap("rows", "orders", report["batch"]).json] == [99, 1, 1]


def test_a_merge_updates_and_inserts_on_the_key_and_a_late_batch_undoes_no_newer_one(play):
    play.contract(mode="merge", key=["id"])
    play.send(orders({D1: [1, 2, 3]}, amount=1))
    table = play.table()
    older = table.write(play.native(orders({D1: [2, 3, 4], D2: [7]}, amount=2)))
    play.send(orders({D1: [3, 5]}, amount=3))

    assert table.publish(older).passed

    assert amounts(play) == [(1, 1), (2, 2), (3, 3), (4, 2), (5, 3), (7, 2)]
    assert [signal["rows"] for signal in play.signals().values()] == [5, 1]


def test_a_merge_with_a_key_twice_is_held(embedded):
    embedded.contract(mode="merge", key=["id"])
    embedded.send(orders({D1: [1]}))
    assert embedded.send(orders({D1: [2, 2]}))["partitions"][0]["verdict"] == "fail"
    assert embedded.ids() == {D1: [1]}


def test_an_overridden_merge_keeps_a_column_that_its_batch_lacks(embedded):
    embedded.contract(mode="merge", key=["id"])
    embedded.send(orders({D1: [1, 2]}))
    batch = embedded.send(orders({D1: [2]}).drop_columns("zip"))["batch"]
    embedded.table().override(batch, partition={"day": D1}, by="on-call", reason="no zip today")
    assert sorted((row["id"], row["zip"]) for row in embedded.published()) == [(1, "10001"), (2, None)]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_rows_of_another_type_cannot_be_added_even_by_an_override(embedded, mode):
    embedded.contract(mode=mode, key=["id"], columns=None)
    embedded.send(orders({D1: [1]}))
    batch = embedded.send(orders({D1: [2]}).set_column(2, "zip", [[True]]))["batch"]
    with pytest.raises(wap.UsageError, match="zip has another type"):
        embedded.table().override(batch, partition={"day": D1}, by="on-call", reason="why")


@pytest.mark.parametrize(("mode", "cause"), [("merge", "has none"), ("upsert", "no mode named upsert")])
def test_a_mode_that_cannot_work_is_refused(embedded, mode, cause):
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]})), "--mode", mode)
    assert (result.status, cause in result.err, embedded.staged_batches()) == (2, True, [])


@pytest.mark.parametrize("step", [(Publications, "intend"), (LinkCommitter, "swap"), (Publications, "conclude")])
def test_a_killed_append_that_is_repeated_after_another_is_applied_once(stored, monkeypatch, step):
    stored.contract(mode="append")
    stored.send(orders({D1: [1]}))
    source = stored.csv(orders({D1: [2, 3]}))
    run_killed(stored, monkeypatch, source, *step)
    stored.send(orders({D1: [4]}))

    assert [stored.wap("run", "orders", source).status for _ in range(2)] == [0, 0]

    assert (stored.ids(), stored.version(), stored.signals()["2024-03-01"]["rows"]) == ({D1: [1, 2, 3, 4]}, 2, 4)


def test_a_file_is_appended_once_though_the_contract_and_the_mode_have_changed(embedded):
    source = embedded.csv(orders({D1: [1]}))
    embedded.table().run(source)
    embedded.contract(mode="append", columns={"day": "date"})
    assert embedded.table().run(source).partitions[0].published
    assert embedded.ids() == {D1: [1]}


def test_equal_rows_under_two_batch_ids_are_both_appended(embedded):
    source = embedded.csv(orders({D1: [1]}))
    for id_ in ("first", "second", "first"):
        embedded.table().run(source, batch_id=id_, mode="append")
    assert embedded.ids() == {D1: [1, 1]}


def test_two_appends_that_each_pass_alone_are_not_both_published(embedded, monkeypatch):
    embedded.contract(mode="append", key=["id"])
    once(monkeypatch, Publications, "intend", lambda: embedded.send(orders({D1: [1, 2]})))
    assert embedded.send(orders({D1: [2, 3]}))["partitions"][0]["verdict"] == "fail"
    assert embedded.ids() == {D1: [1, 2]}


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_row_from_outside_just_before_the_commit_is_audited_and_kept(embedded, monkeypatch, mode):
    embedded.contract(mode=mode, key=["id"], key_scope="partition", rules={"positive": "amount > 0"})
    embedded.send(orders({D1: [1], D2: [1]}))
    outside = pa.concat_tables([orders({D1: [8]}), orders({D2: [9]}, amount=-5)])
    once(monkeypatch, LinkCommitter, "swap", lambda: write_deltalake(embedded.location(), outside, mode="append"))

    embedded.send(orders({D1: [2], D2: [2]}))

    assert embedded.ids() == {D1: [1, 2, 8], D2: [1, 9]}
    assert {day: signal["rows"] for day, signal in embedded.signals().items()} == {"2024-03-01": 3}


@pytest.mark.parametrize(
    ("change", "status", "ids"),
    [
        (lambda place: write_deltalake(place, orders({D1: [8]}), mode="append"), 0, [1, 2, 3, 8]),
        (lambda place: DeltaTable(place).restore(0), 0, [1, 2, 3]),
        (lambda place: DeltaTable(place).delete("id = 2"), 1, [1, 3]),
        (lambda place: DeltaTable(place).update({"zip": "'x'"}), 1, [1, 2, 3]),
        (lambda place: DeltaTable(place).optimize.compact(), 0, [1, 2, 3]),
    ],
    ids=["insert", "restore", "delete", "update", "compact"],
)
def test_an_append_repeated_after_a_change_from_outside_doubles_nothing(embedded, change, status, ids):
    embedded.contract(mode="append")
    embedded.send(orders({D1: [1]}))
    source = embedded.csv(orders({D1: [2, 3]}))
    embedded.wap("run", "orders", source)
    change(embedded.location())

    assert embedded.wap("run", "orders", source).status == status

    assert (embedded.ids(), len(embedded.signals())) == ({D1: ids}, 1 - status)


def test_held_rows_of_an_append_keep_their_incident_until_a_person_decides(embedded):
    embedded.contract(mode="append", rules={"small": "id < 50"})
    first, second = (embedded.send(orders({D1: [id_]}))["batch"] for id_ in (60, 99))
    embedded.send(orders({D1: [1]}))
    assert [incident.batch for incident in embedded.table().incidents()] == [first, second]

    embedded.contract(mode="append", rules={"small": "id < 70"})
    assert embedded.wap("reaudit", "orders").status == 1
    assert embedded.wap("discard", "orders", second, "--by", "on-call", "--reason", "a test order").status == 0

    assert (embedded.ids(), embedded.table().incidents()) == ({D1: [1, 60]}, [])


@pytest.mark.parametrize("by_resending", [True, False])
def test_completing_a_partition_renews_its_signal_and_adds_no_row(embedded, by_resending):
    embedded.contract(mode="append")
    source = embedded.csv(orders({D1: [1]}))
    embedded.wap("run", "orders", source)
    call = (
        ("run", "orders", source, "--complete") if by_resending else ("complete", "orders", "--partition", f"day={D1}")
    )

    assert [embedded.wap(*call).status for _ in range(2)] == [0, 0]

    assert [change.complete for change in embedded.table().changes()] == [False, True]
    assert embedded.ids() == {D1: [1]}


@pytest.mark.parametrize(
    ("late", "verdict", "ids"),
    [(None, "warn", [1, 2, 3, 4]), ("accept", "pass", [1, 2, 3, 4]), ("hold", "fail", [1, 2, 3])],
)
def test_late_rows_follow_the_contract_and_leave_the_partition_complete(embedded, late, verdict, ids):
    embedded.contract(late=late)
    embedded.send(orders({D1: [1, 2, 3]}))

    (partition,) = embedded.send(orders({D1: [4]}), mode="append")["partitions"]

    assert (partition["verdict"], checks_of(partition)["late_rows"]["observed"]) == (verdict, 1)
    assert (embedded.ids(), embedded.signals()["2024-03-01"]["complete"]) == ({D1: ids}, True)


def test_a_day_that_is_still_filling_is_held_for_its_size_only_once_it_is_complete(embedded):
    embedded.contract(mode="append", anomalies=True)
    days = [D1 + timedelta(days) for days in range(33)]
    embedded.send(orders({day: range(n * 1000, n * 1000 + 400 + n % 5) for n, day in enumerate(days[:30])}))
    table, (whole, short, broken) = embedded.table(), days[30:]

    for part in (range(30_000, 30_100), range(30_100, 30_402)):
        assert table.run(orders({whole: part})).partitions[0].verdict == "pass"
    table.run(orders({short: range(31_000, 31_100)}))
    no_zips = orders({broken: range(32_000, 32_100)}).set_column(2, "zip", pa.nulls(100, pa.string()))

    assert embedded.send(no_zips)["partitions"][0]["verdict"] == "fail"
    assert [table.complete(partition={"day": day}).passed for day in (whole, short)] == [True, False]
    assert [embedded.signals()[str(day)]["complete"] for day in (whole, short)] == [True, False]


def test_hours_are_partitions_like_any_other(play):
    play.contract(mode="append", partition_by=["hour"], columns={"hour": "timestamp"})
    nine, ten = (datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (9, 10))
    play.send(pa.table({"hour": [nine, ten], "id": [1, 2]}))
    play.send(pa.table({"hour": [ten], "id": [3]}), partition={"hour": "2024-03-01T11:00+01:00"}, complete=True)

    found = {hour: (signal["rows"], signal["complete"]) for hour, signal in play.signals().items()}

    assert found == {"2024-03-01T09:00:00Z": (1, False), "2024-03-01T10:00:00Z": (2, True)}


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_table_with_no_partitions_can_be_added_to(embedded, mode):
    embedded.contract(mode=mode, key=["id"], partition_by=None)
    sources = [embedded.csv(orders({D1: [id_]}), f"{id_}.csv") for id_ in (1, 2)]
    for source in (*sources, *sources):
        embedded.table().run(source)
    assert embedded.ids() == {D1: [1, 2]}


def test_an_append_that_a_restore_has_brought_back_is_not_added_again(embedded):
    embedded.contract(mode="append")
    embedded.send(orders({D1: [1]}))
    source = embedded.csv(orders({D1: [2]}))
    embedded.wap("run", "orders", source)
    embedded.table().rollback(partition={"day": D1})
    DeltaTable(embedded.location()).restore(1)
    assert (embedded.wap("run", "orders", source).status, embedded.ids()) == (0, {D1: [1, 2]})


def test_a_file_that_was_held_in_part_can_be_sent_again_corrected(embedded):
    embedded.contract(mode="append", rules={"small": "id < 50"})
    held = embedded.send(orders({D1: [1, 2], D2: [99]}))["batch"]
    assert embedded.wap("run", "orders", embedded.csv(orders({D1: [1, 2], D2: [9]}))).verdicts == ["warn", "pass"]
    embedded.table().discard(held, by="on-call", reason="corrected")
    embedded.contract(mode="append")

    assert embedded.wap("publish", "orders", held).json["partitions"][1]["discarded"]
    assert (embedded.ids(), embedded.table().incidents()) == ({D1: [1, 2], D2: [9]}, [])


def test_a_replacement_neither_wipes_out_later_rows_nor_vanishes(embedded, monkeypatch):
    first, second = (embedded.csv(orders({D1: ids}), f"{ids[0]}.csv") for ids in ([1, 2], [5, 6]))
    embedded.table().run(first)
    once(monkeypatch, Publications, "intend", lambda: embedded.send(orders({D1: [3]}), mode="append"))

    assert embedded.wap("run", "orders", second).checks["newer_rows"]["status"] == "fail"
    assert len(embedded.table().incidents()) == 1
    assert (embedded.wap("run", "orders", first).status, embedded.ids()) == (0, {D1: [1, 2, 3]})
    assert (embedded.wap("run", "orders", second).status, embedded.ids()) == (0, {D1: [5, 6]})


def test_an_override_covers_no_failure_that_came_after_it_was_asked_for(embedded):
    embedded.contract(mode="append", key=["id"], rules={"small": "id < 50"})
    held = embedded.send(orders({D1: [1, 99]}))["batch"]
    embedded.send(orders({D1: [1]}))
    with pytest.raises(wap.UsageError, match="now fails key too"):
        embedded.table().override(held, partition={"day": D1}, by="on-call", reason="99 is right")
    assert embedded.ids() == {D1: [1]}


def test_rows_from_outside_cannot_be_quarantined_so_they_hold(embedded):
    embedded.contract(rules={"small": {"check": "id < 50", "mostly": 0, "on_fail": "quarantine"}})
    embedded.send(orders({D1: [1]}))
    write_deltalake(embedded.location(), orders({D1: [99]}), mode="append")

    results = [embedded.wap("recheck", "orders") for _ in range(2)]

    assert [row["row"]["id"] for row in embedded.wap("rows", "orders", results[1].json["batch"]).json] == [99]
    assert (results[1].status, embedded.signals(), len(embedded.table().incidents())) == (1, {}, 1)
    embedded.table().rollback(partition={"day": D1})
    assert (embedded.ids(), embedded.table().incidents()) == ({D1: [1]}, [])
    write_deltalake(embedded.location(), orders({D1: [99]}), mode="append")
    assert embedded.send(orders({D1: [2]}), mode="append")["partitions"][0]["verdict"] == "fail"


def test_a_table_restored_from_a_copy_takes_its_lost_appends_again(embedded):
    embedded.contract(mode="append")
    sources = [embedded.csv(orders({D1: [id_]}), f"{id_}.csv") for id_ in (1, 2, 3)]
    embedded.table().run(sources[0])
    copy = shutil.copytree(embedded.location(), embedded.root / "copy")
    for source in sources[1:]:
        embedded.table().run(source)
    shutil.rmtree(embedded.location())
    copy.rename(embedded.location())

    assert [embedded.wap("run", "orders", source).status for source in sources] == [0, 0, 0]
    assert embedded.ids() == {D1: [1, 2, 3]}


def test_gc_keeps_what_a_held_merge_must_yield_to(embedded):
    embedded.contract(mode="merge", key=["id"], rules={"positive": "amount > 0"})
    held = embedded.send(orders({D1: [1, 2]}, amount=-1))["batch"]
    for id_ in (2, 3):
        embedded.send(orders({D1: [id_]}))
    embedded.wap("gc", "--retention", "0")
    embedded.table().override(held, partition={"day": D1}, by="on-call", reason="refunds")
    assert amounts(embedded) == [(1, -1), (2, 5), (3, 5)]


def test_an_empty_last_batch_completes_the_partition(embedded):
    embedded.contract(mode="append")
    embedded.send(orders({D1: [1]}))
    call = ("run", "orders", embedded.csv([]), "--partition", f"day={D1}")
    assert (embedded.wap(*call).status, embedded.signals()[str(D1)]["complete"]) == (0, False)
    assert embedded.wap(*call, "--complete").status == 0
    assert embedded.signals()[str(D1)]["complete"]


def test_an_old_verdict_shows_no_column_that_has_become_sensitive(embedded):
    rules = {"long": {"check": "length(zip) > 5", "on_fail": "warn"}}
    embedded.contract(mode="append", rules=rules)
    source = embedded.csv(orders({D1: [1]}))
    assert "10001" in embedded.wap("run", "orders", source).out
    embedded.send(orders({D1: [2]}))
    embedded.contract(mode="append", rules=rules, sensitive=["zip"])
    calls = [("run", "orders", source), ("rollback", "orders", "--partition", f"day={D1}")]
    assert [(result.status, "10001" in result.out) for result in (embedded.wap(*call) for call in calls)] == [
        (0, False)
    ] * 2


def test_storage_that_fails_under_the_audit_holds_nothing(embedded, monkeypatch):
    embedded.contract(mode="append")
    embedded.send(orders({D1: [1]}))
    (file,) = embedded.location().glob("*.parquet")
    once(monkeypatch, Joining, "join", file.unlink)  # after the table's files were verified
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [2]})))
    assert result.status == 3
    assert [(each.batch, each.causes[0].kind) for each in embedded.table().incidents()] == [("", "infrastructure")]


def test_an_override_excuses_no_other_row_that_fails_in_its_place(embedded):
    embedded.contract(mode="append", suites=["orders"])
    embedded.suite(("expect_column_values_to_be_between", {"column": "amount", "max_value": {"$PARAMETER": "most"}}))
    held = embedded.send(orders({D1: [1]}, amount=500), parameters={"most": 100})["batch"]
    embedded.table().override(held, partition={"day": D1}, by="Ann", reason="a large order")
    embedded.send(orders({D1: [2]}, amount=5000), parameters={"most": 1000})
    embedded.send(orders({D1: [3]}, amount=5), parameters={"most": 100})
    assert embedded.ids() == {D1: [1, 3]}


def test_a_long_partition_s_versions_are_recalled_as_another_process_left_them(embedded):
    embedded.contract(mode="append")
    lasting, key = wap.open(embedded.root), PartitionKey.of({"day": D1})
    sources = [embedded.csv(orders({D1: [id_]}), f"{id_}.csv") for id_ in range(10)]
    for source in sources[:9]:
        lasting.table("orders").run(source)
    other = embedded.table()
    for call in (
        partial(other.run, sources[9]),
        partial(other.run, sources[2]),
        partial(other.rollback, partition={"day": D1}),
    ):
        call()
        recalled, read = (
            each.context("orders").ledger.versions.of([key]) for each in (lasting, wap.open(embedded.root))
        )
        assert recalled == read and len(read[key]) >= 10
