"""A repeat doubles, drops or undoes no row."""

import shutil

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.features.streaming.tap import CONTRACT, Tap, at, events
from tests.playground import D1, D2, Playground, checks_of, orders


def file(play, name, ids, amount=5):
    return play.csv(orders(ids if isinstance(ids, dict) else {D1: ids}, amount), name)


def run(play, source, *options):
    return play.wap("run", "orders", source, *options)


def amounts(play):
    return [int(row["amount"]) for row in play.published()]


def ledger(play):
    return play.root / "warehouse/_wap/ledger.db"


def test_a_folder_that_grows(play):
    play.contract(mode="append")
    folder = file(play, "in/a.csv", [1]).parent
    run(play, folder)
    file(play, "in/b.csv", [2])
    assert [run(play, folder).status for _ in range(2)] == [0, 0]
    assert (play.ids(), play.signals()[str(D1)]["rows"], play.version()) == ({D1: [1, 2]}, 2, 1)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("as_list", [False, True])
def test_a_folders_files_are_taken_once_however_they_are_named(embedded, named, as_list):
    embedded.contract(mode="append")
    folder = embedded.root / "in"
    for number, new in enumerate([[1, 2], [3], [], [4]]):
        for id_ in new:
            file(embedded, f"in/{id_}.csv", [id_])
        source = sorted(folder.iterdir()) if as_list else folder
        assert embedded.table().run(source, batch_id=f"run-{number}" if named else None).passed
    assert embedded.ids() == {D1: [1, 2, 3, 4]}


def test_a_folders_file_that_never_got_in_comes_with_the_next(embedded):
    embedded.contract(mode="append")
    table, folder = embedded.table(), file(embedded, "in/a.csv", [1]).parent
    unpublished = table.write(folder)
    file(embedded, "in/b.csv", [2])
    assert table.run(folder).passed
    table.publish(unpublished)
    assert embedded.ids() == {D1: [1, 2]}


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_good_file_that_was_held_with_a_bad_one_comes_with_its_correction(embedded, mode):
    embedded.contract(mode=mode, key=["id"], rules={"small": "id < 50"})
    file(embedded, "in/good.csv", [1])
    statuses = [run(embedded, file(embedded, "in/bad.csv", [id_]).parent).status for id_ in (99, 2)]
    assert (statuses, embedded.ids()) == ([1, 0], {D1: [1, 2]})


def test_a_new_file_does_not_bring_back_one_that_was_rolled_back(embedded):
    embedded.contract(mode="append")
    folder = file(embedded, "in/a.csv", {D1: [1], D2: [2]}).parent
    batch = run(embedded, folder).json["batch"]
    embedded.table().rollback(partition={"day": D2})
    file(embedded, "in/b.csv", [3])

    refused = run(embedded, folder)
    assert (refused.status, f"wap publish orders {batch}" in refused.err, embedded.ids()) == (2, True, {D1: [1]})

    embedded.table().publish(batch)
    assert (run(embedded, folder).status, embedded.ids()) == (0, {D1: [1, 3], D2: [2]})


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [("packed", ([1], 5), ()), ("a", ([1, 3], 5), ("--batch-id", "next")), ("a", ([1], 6), ())],
    ids=["compacted", "grown", "corrected"],
)
def test_a_folders_old_rows_in_a_new_form_are_held(embedded, name, rows, options):
    embedded.contract(mode="append")
    for stem, id_ in (("a", 1), ("b", 2)):
        run(embedded, folder := file(embedded, f"in/{stem}.csv", [id_]).parent)
    (folder / "a.csv").unlink()
    embedded.file(f"in/{name}.csv", file(embedded, "new.csv", *rows).read_text() + "\n")
    assert (run(embedded, folder, *options).status, amounts(embedded)) == (1, [5, 5])


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_folders_last_run_completes_the_days_of_all_its_files(embedded, mode):
    embedded.contract(mode=mode, key=["id"])
    for day in (D1, D2):
        run(embedded, folder := file(embedded, f"in/{day}.csv", {day: [day.day]}).parent)
    assert run(embedded, folder, "--complete").status == 0
    assert [(each["rows"], each["complete"]) for each in embedded.signals().values()] == [(1, True), (1, True)]


def test_one_old_file_of_a_folder_undoes_no_newer_merge(embedded):
    embedded.contract(mode="merge", key=["id"])
    old, _ = (file(embedded, f"in/{id_}.csv", [id_], 10) for id_ in (1, 2))
    for source in (old.parent, file(embedded, "fix.csv", [1], 20), old):
        assert run(embedded, source).status == 0
    assert sorted(amounts(embedded)) == [10, 20]


def test_a_folder_of_merges_takes_only_its_new_file(embedded):
    embedded.contract(mode="merge", key=["id"])
    for name, amount in (("b", 10), ("a", 20)):
        assert run(embedded, file(embedded, f"in/{name}.csv", [1], amount).parent).status == 0
    assert amounts(embedded) == [20]


def test_a_file_that_grows_is_held_and_one_that_is_overwritten_is_added(embedded):
    embedded.contract(mode="append")
    assert [run(embedded, file(embedded, "a.csv", ids)).status for ids in ([1], [2])] == [0, 0]
    grown = run(embedded, file(embedded, "a.csv", [2, 3]))
    assert (grown.status, embedded.ids()) == (1, {D1: [1, 2]})

    embedded.table().override(grown.json["batch"], partition={"day": D1}, by="on-call", reason="it grew")
    assert embedded.ids() == {D1: [1, 2, 3]}


def test_a_folder_that_is_overwritten_is_held_only_where_it_has_old_rows(embedded):
    embedded.contract(mode="append")
    statuses = []
    for number, ids in enumerate([[1], [2], [2, 3]]):
        shutil.rmtree(embedded.root / "out", ignore_errors=True)
        statuses.append(run(embedded, file(embedded, f"out/part-{number}.csv", ids).parent).status)
    assert (statuses, embedded.ids()) == ([0, 0, 1], {D1: [1, 2]})


def test_a_delta_source_with_a_new_version(play):
    play.contract(mode="append")
    write_deltalake(source := play.root / "source", orders({D1: [1]}))
    run(play, source)
    DeltaTable(source).alter.set_table_properties({"delta.logRetentionDuration": "interval 60 days"})
    assert (run(play, source).status, play.version()) == (0, 0)

    write_deltalake(source, orders({D1: [2]}), mode="append")
    assert (run(play, source).status, play.ids()) == (0, {D1: [1, 2]})


@pytest.mark.parametrize(
    ("change", "status", "ids"),
    [
        (lambda source: write_deltalake(source, orders({D1: [1]}), mode="append"), 0, [1, 1]),
        (lambda source: write_deltalake(source, orders({D1: [2]}), mode="overwrite"), 0, [1, 2]),
        (lambda source: DeltaTable(source).update({"zip": "'x'"}), 1, [1]),
        (lambda source: DeltaTable(source).update({"day": f"'{D2}'"}), 1, [1]),
    ],
    ids=["an equal row", "overwritten", "updated", "moved"],
)
def test_a_delta_sources_log_tells_new_rows_from_changed_ones(embedded, change, status, ids):
    embedded.contract(mode="append")
    write_deltalake(source := embedded.root / "source", orders({D1: [1]}))
    run(embedded, source)
    change(source)
    result = run(embedded, source)
    assert (result.status, embedded.ids()) == (status, {D1: ids})


def test_a_delta_source_keeps_what_a_person_has_decided(embedded):
    embedded.contract(mode="append", rules={"small": "id < 50"})
    source, statuses = embedded.root / "source", []
    write_deltalake(source, orders({D1: [99]}))
    embedded.table().override(run(embedded, source).json["batch"], partition={"day": D1}, by="on-call", reason="right")
    for id_ in (1, 2):
        write_deltalake(source, orders({D1: [id_]}), mode="append")
        statuses.append(run(embedded, source).status)
        if id_ == 1:
            embedded.table().rollback(partition={"day": D1})
    assert (statuses, embedded.ids()) == ([0, 1], {D1: [99]})


def test_a_held_batch_comes_back_after_its_correction(play):
    play.contract(mode="append", references={"id": "customers.id"})
    play.contract("customers", partition_by=None, columns=None)
    play.send(pa.table({"id": [1]}), "customers")
    held = run(play, file(play, "a.csv", [1, 2])).json["batch"]
    corrected = run(play, file(play, "a.csv", [1])).json["batch"]
    play.send(pa.table({"id": [1, 2]}), "customers")

    result = play.wap("reaudit", "orders", as_json=False)

    assert (result.status, play.ids()) == (1, {D1: [1]})
    assert corrected in result.out and f"wap discard orders {held}" in result.out


@pytest.mark.parametrize(("name", "ids"), [("b.csv", [1]), ("a.csv", [7, 8])], ids=["some rows", "the same file"])
def test_a_loosened_rule_does_not_bring_back_what_was_corrected(embedded, name, ids):
    embedded.contract(mode="append", rules={"small": "id < 50"})
    run(embedded, file(embedded, "a.csv", [1, 99]))
    run(embedded, file(embedded, name, ids))
    embedded.contract(mode="append")
    assert (embedded.wap("reaudit", "orders").status, embedded.ids()) == (1, {D1: ids})


def test_a_corrected_file_does_not_double_the_rows_that_a_replacement_kept(embedded):
    embedded.contract(mode="append", rules={"small": "id < 50"})
    run(embedded, file(embedded, "a.csv", {D1: [1, 99], D2: [2]}))
    run(embedded, file(embedded, "day.csv", {D2: [2, 3]}), "--mode", "replace")

    assert run(embedded, file(embedded, "b.csv", {D1: [1], D2: [2]})).status == 1
    assert embedded.ids() == {D1: [1], D2: [2, 3]}


def test_the_same_dataframe_twice(play):
    play.contract(mode="append")
    table, frame = play.table(), pd.DataFrame(orders({D1: [1]}).to_pylist())
    first = table.run(frame).batch
    with pytest.raises(wap.Held, match=f"batch {first}.*batch_id"):
        table.run(frame)
    assert play.ids() == {D1: [1]}

    for id_ in ("one", "one", "two"):
        table.run(frame, batch_id=id_)
    assert play.ids() == {D1: [1, 1, 1]}


def test_rows_that_are_saved_again_are_held_and_rows_that_only_look_alike_are_not(embedded):
    embedded.contract(mode="append")
    source = file(embedded, "a.csv", [1, 2])
    run(embedded, source)
    assert run(embedded, embedded.file("b.csv", source.read_text().replace("\n", "\r\n"))).status == 1
    assert run(embedded, file(embedded, "c.csv", [2, 3])).status == 0
    assert embedded.ids() == {D1: [1, 2, 2, 3]}


def test_equal_bytes_under_another_name(play):
    play.contract(mode="append")
    first, second = (file(play, f"till_{number}.csv", [1]) for number in (1, 2))
    run(play, first)

    refused = run(play, second)
    assert (refused.status, "till_1.csv" in refused.err, "--batch-id" in refused.err) == (2, True, True)
    assert (run(play, first).status, play.ids()) == (0, {D1: [1]})
    assert (run(play, second, "--batch-id", "till 2").status, play.ids()) == (0, {D1: [1, 1]})


def test_equal_bytes_for_another_day_or_with_no_rows_are_no_copy(embedded):
    embedded.contract(mode="append")
    for day in (D1, D2):
        embedded.file(f"{day}/empty.csv", "id,zip,amount\n")
        source = embedded.file(f"{day}/a.csv", "id,zip,amount\n1,10001,5\n").parent
        assert run(embedded, source, "--partition", f"day={day}").status == 0
    embedded.file("next/empty.csv", "id,zip,amount\n")
    source = embedded.file("next/b.csv", "id,zip,amount\n2,10001,5\n").parent
    assert (run(embedded, source, "--partition", f"day={D1}").status, embedded.ids()) == (0, {D1: [1, 2], D2: [1]})


def retry_an_older_merge(play, named):
    play.contract(mode="merge", key=["id"])
    a, b = ((file(play, f"{name}.csv", [1], n), *["--batch-id", name] * named) for name, n in (("a", 10), ("b", 20)))
    newer = [run(play, *sent) for sent in (a, b)][1].json["batch"]
    retry = run(play, *a)
    assert (retry.status, amounts(play)) == (0, [20])
    assert f"merged before, and the newer batch {newer}" in retry.checks["resent_rows"]["message"]
    return a[0]


def test_a_retry_of_an_older_merge(play):
    older = retry_an_older_merge(play, named=False)
    assert (run(play, older, "--batch-id", "back").status, amounts(play)) == (0, [10])


def test_a_retry_of_an_older_merge_under_its_id(embedded):
    retry_an_older_merge(embedded, named=True)


def test_a_retry_of_an_older_merge_that_gc_has_removed(embedded):
    older = retry_an_older_merge(embedded, named=False)
    embedded.wap("gc", "--retention", "0")
    assert (run(embedded, older).status, amounts(embedded)) == (0, [20])


def test_an_append_is_not_added_again_to_the_day_that_replaced_it(embedded):
    embedded.contract(mode="append")
    source = file(embedded, "a.csv", [1])
    run(embedded, source)
    embedded.send(orders({D1: [1]}, amount=6), mode="replace")
    assert (run(embedded, source).status, amounts(embedded)) == (1, [6])


def test_a_ledger_that_is_restored_or_lost(play):
    play.contract(mode="append")
    run(play, file(play, "a.csv", [1]))
    backup, second = ledger(play).read_bytes(), file(play, "b.csv", [2])
    run(play, second)

    ledger(play).write_bytes(backup)
    assert (run(play, second).status, play.ids(), play.signals()[str(D1)]["rows"]) == (0, {D1: [1, 2]}, 2)

    ledger(play).unlink()
    refused = run(play, second)
    assert (refused.status, "behind the table" in refused.err) == (2, True)
    assert [play.wap("adopt", "orders").status, run(play, second).status, play.ids()] == [0, 0, {D1: [1, 2]}]


def test_a_folder_and_a_merge_carry_on_after_a_lost_ledger(embedded):
    embedded.contract(mode="append")
    embedded.contract("stock", mode="merge", key=["id"])
    run(embedded, folder := file(embedded, "in/a.csv", [1]).parent)
    merges = [file(embedded, f"{amount}.csv", [1], amount) for amount in (10, 20)]
    for source in merges:
        embedded.table("stock").run(source)
    ledger(embedded).unlink()
    for table in ("orders", "stock"):
        embedded.table(table).adopt()
    file(embedded, "in/b.csv", [2])

    assert (run(embedded, folder).status, embedded.ids()) == (0, {D1: [1, 2]})
    assert embedded.wap("run", "stock", merges[0]).status == 1
    assert [row["amount"] for row in embedded.published("stock")] == [20]


def test_a_restored_ledger_rolls_back_no_publication_that_it_lacks(embedded):
    embedded.contract(mode="append")
    run(embedded, file(embedded, "a.csv", [1]))
    backup = ledger(embedded).read_bytes()
    for id_ in (2, 3):
        run(embedded, file(embedded, f"{id_}.csv", [id_]))
    ledger(embedded).write_bytes(backup)
    assert (embedded.wap("rollback", "orders", "--partition", f"day={D1}").status, embedded.ids()) == (
        2,
        {D1: [1, 2, 3]},
    )


def test_a_merge_does_not_yield_to_a_batch_whose_rollback_the_ledger_has_lost(embedded):
    embedded.contract(mode="merge", key=["id"])
    run(embedded, file(embedded, "a.csv", [1]))
    older = embedded.table().write(file(embedded, "older.csv", [2], amount=10))
    run(embedded, file(embedded, "newer.csv", [2], amount=20))
    backup = ledger(embedded).read_bytes()
    embedded.wap("rollback", "orders", "--partition", f"day={D1}")
    ledger(embedded).write_bytes(backup)
    embedded.wap("recheck", "orders")

    held = embedded.wap("publish", "orders", older)
    assert (held.status, "lost a rollback" in held.out, embedded.ids()) == (1, True, {D1: [1]})
    assert run(embedded, embedded.root / "older.csv", "--batch-id", "again").status == 0
    assert sorted(amounts(embedded)) == [5, 10]


def test_a_merge_that_yielded_does_not_win_once_the_ledger_is_lost(embedded):
    embedded.contract(mode="merge", key=["id"])
    older = embedded.table().write(source := file(embedded, "older.csv", [1, 2], amount=10))
    run(embedded, file(embedded, "newer.csv", [2], amount=20))
    embedded.wap("publish", "orders", older)
    ledger(embedded).unlink()
    embedded.wap("adopt", "orders")

    assert (run(embedded, source).status, sorted(amounts(embedded))) == (1, [10, 20])


def test_two_projects_one_table(play, tmp_path_factory):
    other = Playground(tmp_path_factory.mktemp("other"), play.session)
    for each in (play, other):
        each.contract(mode="append", location=str(play.location()))
    assert run(play, file(play, "a.csv", [1])).status == 0

    refused = run(other, file(other, "a.csv", [1]))
    assert (refused.status, "Another ledger publishes" in refused.err) == (2, True)
    assert (play.ids(), list(play.signals())) == ({D1: [1]}, [str(D1)])

    assert other.wap("adopt", "orders").status == 0
    assert [run(each, file(each, "b.csv", [2])).status for each in (play, other)] == [2, 0]
    assert play.ids() == {D1: [1, 2]}


def test_a_checkpoint_remembers_whose_table_it_is(embedded):
    embedded.send(orders({D1: [1]}))
    write_deltalake(embedded.location(), orders({D2: [2]}), mode="append")
    DeltaTable(embedded.location()).create_checkpoint()
    (embedded.location() / "_delta_log" / f"{0:020}.json").unlink()
    assert embedded.send(orders({D2: [3]}))["partitions"][0]["published"]
    write_deltalake(embedded.location(), orders({D2: [4]}), mode="append")
    DeltaTable(embedded.location()).create_checkpoint()
    for version in (1, 2):
        (embedded.location() / "_delta_log" / f"{version:020}.json").unlink()
    shutil.rmtree(embedded.root / "warehouse/_wap")
    with pytest.raises(wap.UsageError, match="Another ledger"):
        embedded.send(orders({D1: [5]}))


def test_a_table_that_spark_writes_is_taken_over_too(spark):
    spark.contract(mode="append")
    write_deltalake(spark.location(), orders({D1: [1]}), configuration={"delta.enableChangeDataFeed": "true"})
    run(spark, source := file(spark, "a.csv", [2]))
    ledger(spark).unlink()
    assert [run(spark, source).status, spark.wap("adopt", "orders").status, run(spark, source).status] == [2, 0, 0]
    assert spark.ids() == {D1: [1, 2]}


def test_nothing_new(play):
    for number, (mode, columns) in enumerate([("append", ["day"]), ("merge", ["day"]), ("merge", None)]):
        play.contract(table := f"orders_{number}", mode=mode, key=["id"], partition_by=columns)
        play.send(orders({D1: [1]}), table)
        declared = ("--partition", f"day={D1}") if mode == "append" else ()

        result = play.wap("run", table, play.csv([]), *declared, as_json=False)

        assert (result.status, "no new rows" in result.out) == (0, True)
        assert (play.version(table), play.table(table).incidents()) == (0, [])


def test_nothing_new_goes_through_each_step_and_a_group(embedded):
    for table in ("orders", "items"):
        embedded.contract(table, mode="append")
    table, empty = embedded.table(), embedded.csv([])
    batch = table.write(empty, batch_id="today")
    assert table.audit(batch).passed and table.publish(batch).partitions == ()
    wap.open(embedded.root).run_group({"orders": orders({D1: [1]}), "items": empty}, batch_id="today")
    assert (embedded.ids(), embedded.wap("gc", "--retention", "0").status, embedded.wap("status").status) == (
        {D1: [1]},
        0,
        0,
    )


def test_a_null_key_that_was_let_in(play):
    play.contract(mode="merge", key=["shop", "sku"], partition_by=None, columns=None)
    table, schema = play.table(), pa.schema({"shop": pa.string(), "sku": pa.int64(), "stock": pa.int64()})

    def merge(shop, sku, stock):
        return play.send(pa.Table.from_pylist([{"shop": shop, "sku": sku, "stock": stock}], schema))

    table.override(merge("c", None, 1)["batch"], by="on-call", reason="it has no sku yet")
    (clean,) = merge("a", 1, 2)["partitions"]
    assert (clean["published"], checks_of(clean)["key"]["status"]) == (True, "warn")

    table.override(merge("c", None, 3)["batch"], by="on-call", reason="it still has none")
    assert sorted((row["shop"], row["stock"]) for row in play.published()) == [("a", 2), ("c", 3)]


def test_a_new_checkpoint_that_reads_old_records_again_is_held(embedded):
    embedded.contract(**CONTRACT, mode="append")
    Tap(embedded, "old", event_time=None).send(events({at(D1): [1, 2]}))
    new = Tap(embedded, "new", event_time=None)
    held = new.send(events({at(D1): [1, 2, 3]}))
    new.send(events({at(D1): [4]}))
    assert (embedded.ids(), [each.batch for each in embedded.table().incidents()]) == ({D1: [1, 2, 4]}, [held])
