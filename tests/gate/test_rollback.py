import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.interruptions import killed, once
from tests.playground import D1, D2, D3, orders
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.link import LinkCommitter

FIRST_DAY = ("--partition", "day=2024-03-01")


def vacuum(play):
    DeltaTable(play.location()).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def test_a_partition_goes_back_one_publication_however_often_it_is_asked(stored):
    _, second, third = (stored.send(orders({D1: [id_], D2: [id_]}))["batch"] for id_ in (1, 2, 3))

    first, again = (stored.wap("rollback", "orders", *FIRST_DAY, as_json=False) for _ in range(2))

    assert (first.status, again.status, stored.version()) == (0, 0, 3)
    assert f"To go further back, add --batch {second}" in again.out
    assert stored.ids() == {D1: [2], D2: [3]}
    assert [(s["batch"], s["version"]) for s in stored.signals().values()] == [(second, 3), (third, 2)]
    assert stored.wap("rollback", "orders", *FIRST_DAY, "--batch", second).json["partitions"][0]["published"]
    assert stored.ids() == {D1: [1], D2: [3]}


def test_a_batch_is_rolled_back_in_one_commit_where_it_is_still_the_last(embedded):
    embedded.send(orders({D1: [1]}))
    bad = embedded.send(orders({D1: [2], D2: [2], D3: [2]}))["batch"]
    embedded.send(orders({D3: [3]}))

    result = embedded.wap("rollback", "orders", "--batch", bad, "--by", "on-call", "--reason", "wrong prices")

    assert [(p["rows"], p["published"]) for p in result.json["partitions"]] == [(1, True), (0, False), (1, True)]
    assert (embedded.ids(), embedded.version()) == ({D1: [1], D3: [3]}, 3)
    assert sorted(embedded.mirrored()) == list(embedded.signals()) == ["2024-03-01", "2024-03-03"]
    told = embedded.wap("history", "orders", "--partition", "day=2024-03-02").json
    assert [(each["event"], each["by"]) for each in told] == [
        *(("audited", None), ("published", None), ("rolled_back", "on-call"), ("withdrawn", None))
    ]


def test_sending_a_rolled_back_file_again_publishes_it(embedded):
    embedded.contract(mode="append")
    source = embedded.csv(orders({D1: [1]}))
    embedded.wap("run", "orders", source)
    embedded.table().rollback(partition={"day": D1})
    assert (embedded.ids(), embedded.signals()) == ({}, {})
    embedded.wap("run", "orders", source)
    assert embedded.ids() == {D1: [1]}


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_added_rows_are_taken_out_though_the_table_was_compacted_and_vacuumed(embedded, mode):
    embedded.contract(mode=mode, key=["id"], rules={"small": {"check": "id < 9", "mostly": 0, "on_fail": "quarantine"}})
    first, *_ = (embedded.send(orders({D1: ids}))["batch"] for ids in ([1, 99], [2], [3]))
    DeltaTable(embedded.location()).optimize.compact()
    vacuum(embedded)
    embedded.wap("gc")

    with pytest.raises(wap.UsageError, match="Roll it back first"):
        embedded.table().rollback(batch=first)
    embedded.table().rollback(partition={"day": D1})

    assert (embedded.ids(), embedded.signals()["2024-03-01"]["rows"]) == ({D1: [1, 2]}, 2)


@pytest.mark.parametrize("adopted", [True, False])
def test_rows_that_were_there_before_wap_come_back(play, adopted):
    write_deltalake(play.location(), orders({D1: [7], D2: [7]}), partition_by=["day"])
    if adopted:
        play.table().adopt()
    play.send(orders({D1: [1]}).append_column("note", [["new"]]))

    play.table().rollback(partition={"day": D1})

    assert play.ids() == {D1: [7], D2: [7]}
    assert [signal["adopted"] for signal in play.signals().values()] == [True, True] * adopted


def test_adopted_rows_that_were_vacuumed_cannot_come_back(embedded):
    write_deltalake(embedded.location(), orders({D1: [7]}), partition_by=["day"])
    embedded.table().adopt()
    assert "before wap" in embedded.wap("rollback", "orders", *FIRST_DAY).err
    embedded.send(orders({D1: [1]}))
    vacuum(embedded)

    result = embedded.wap("rollback", "orders", *FIRST_DAY)

    assert (result.status, "vacuumed" in result.err) == (2, True)
    assert (embedded.ids(), len(embedded.signals()), len(embedded.staged_batches())) == ({D1: [1]}, 1, 1)


def test_a_change_from_outside_is_rolled_back_to_the_last_publication(embedded):
    for id_ in (1, 2):
        embedded.send(orders({D1: [id_]}))
    write_deltalake(embedded.location(), orders({D1: [66]}), mode="append")
    for _ in range(2):
        embedded.table().rollback(partition={"day": D1})
    assert embedded.table().read()["id"].to_pylist() == embedded.ids()[D1] == [2]


@pytest.mark.parametrize("step", [(Publications, "intend"), (LinkCommitter, "swap"), (Publications, "conclude")])
def test_a_rollback_that_is_killed_or_raced_goes_back_once(embedded, monkeypatch, step):
    def roll_back(day):
        embedded.table().rollback(partition={"day": day})

    for id_ in (1, 2, 3):
        embedded.send(orders({D1: [id_], D2: [id_]}))
    killed(monkeypatch, *step, lambda: roll_back(D1))
    roll_back(D1)
    once(monkeypatch, *step, lambda: roll_back(D2))
    roll_back(D2)
    assert (embedded.ids(), embedded.version()) == ({D1: [2], D2: [2]}, 4)


def test_a_publisher_does_not_undo_the_rollback_of_its_own_batch(embedded, monkeypatch):
    embedded.send(orders({D1: [1]}))
    once(monkeypatch, Publications, "conclude", lambda: embedded.table().rollback(partition={"day": D1}))
    embedded.send(orders({D1: [2]}))
    assert embedded.ids() == {D1: [1]}


def test_what_was_rolled_back_no_longer_counts_as_normal(embedded):
    for ids in ([1], [2, 3]):
        embedded.send(orders({D1: ids}))
    embedded.table().rollback(partition={"day": D1})
    assert embedded.table().profile(partition={"day": D1}).profile.rows == 1


def test_an_override_keeps_its_name_when_it_comes_back(embedded):
    embedded.contract(key=["id"])
    batch = embedded.send(orders({D1: [1, 1]}))["batch"]
    embedded.table().override(batch, partition={"day": D1}, by="on-call", reason="split order")
    embedded.send(orders({D1: [2, 3]}))
    assert embedded.wap("rollback", "orders", *FIRST_DAY).status == 0
    assert embedded.signals()["2024-03-01"]["overridden_by"] == "on-call"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Name what to roll back"),
        (("--partition", "day=2024-03-02"), "never published"),
        (("--batch", "x"), "no batch"),
    ],
)
def test_a_rollback_of_nothing_is_refused(embedded, arguments, cause):
    embedded.send(orders({D1: [1]}))
    result = embedded.wap("rollback", "orders", *arguments)
    assert (result.status, cause in result.err, embedded.version()) == (2, True, 0)


def test_a_table_with_no_partitions_is_rolled_back_whole(embedded):
    embedded.contract(partition_by=None, columns=None)
    for id_ in (1, 2):
        embedded.send(pa.table({"id": [id_]}))
    embedded.wap("rollback", "orders")
    assert embedded.published() == [{"id": 1}]


def test_a_batch_that_was_sent_twice_goes_back_one_sending(embedded):
    embedded.contract(mode="append")
    sources = [embedded.csv(orders({D1: [id_]}), f"{id_}.csv") for id_ in (1, 2)]
    _, second = (embedded.table().run(source).batch for source in sources)
    embedded.table().complete(partition={"day": D1})
    embedded.table().run(sources[1], mode="replace")

    for ids in ([1, 2], [1]):
        assert (embedded.wap("rollback", "orders", "--batch", second).status, embedded.ids()) == (0, {D1: ids})
