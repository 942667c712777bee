"""Tables that pass or are held together."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import wap
from tests.interruptions import Killed, killed, once
from tests.playground import D1, D2, orders
from wap.adapters.ledger.publications import Publications
from wap.adapters.ledger.signals import Signals
from wap.adapters.tables.delta.link import LinkCommitter
from wap.gate.state import sync


def grouped(play, **contract):
    play.contract(rules={"positive": "amount > 0"}, **contract)
    play.contract("items", columns=None, references={"id": "orders.id"}, **contract)
    return wap.open(play.root)


def items(*ids, day=D1):
    return pa.table({"day": [day] * len(ids), "id": list(ids)})


def kill():
    raise Killed


def before_commit_to(monkeypatch, table, action):
    original = LinkCommitter.swap

    def swap(self, snapshot, publication, *rest):
        if publication.table == table:
            monkeypatch.setattr(LinkCommitter, "swap", original)
            action()
        return original(self, snapshot, publication, *rest)

    monkeypatch.setattr(LinkCommitter, "swap", swap)


def test_a_table_refers_to_its_group_as_that_will_be(play):
    project = grouped(play)
    project.run_group({"items": play.native(items(1)), "orders": play.native(orders({D1: [1], D2: [5]}))})

    with pytest.raises(wap.Held) as held:
        project.run_group({"items": items(1, 2, 5), "orders": orders({D1: [2]})})

    assert [c.unexpected for c in held.value.report.partitions[0].checks if c.check == "references"] == [1]
    assert (play.ids(), play.ids("items")) == ({D1: [1], D2: [5]}, {D1: [1]})


def test_one_held_partition_holds_the_group_until_it_is_overridden(stored):
    grouped(stored)
    files = {"orders": stored.csv(orders({D1: [1], D2: [2]})), "items": stored.csv(items(1, 9), "items.csv")}

    result = stored.wap("run-group", *(f"{table}={file}" for table, file in files.items()))
    own, other = (report["batch"] for report in result.json)

    assert result.status == 1
    assert [(p["verdict"], p["published"], p["held_with"]) for p in result.json[0]["partitions"]] == [
        ("pass", False, ["items"])
    ] * 2
    assert (stored.wap("publish", "orders", own).status, stored.ids()) == (1, {})
    assert stored.wap("gc", "--retention", "0").json["removed"] == []
    assert (
        stored.wap("override", "items", other, "--partition", f"day={D1}", "--by", "on-call", "--reason", "gift").status
        == 0
    )
    assert (stored.ids(), stored.ids("items")) == ({D1: [1], D2: [2]}, {D1: [1, 9]})
    assert [s["overridden_by"] for t in files for s in stored.signals(t).values()] == [None, None, "on-call"]


def test_several_held_tables_are_overridden_together(embedded):
    project = grouped(embedded)
    batches = {
        "orders": project.table("orders").write(orders({D1: [1]}, amount=-5)),
        "items": project.table("items").write(items(9)),
    }
    named = [f"{table}={batch}" for table, batch in batches.items()]
    assert embedded.wap("publish-group", *named).status == 1

    with pytest.raises(wap.UsageError, match="wap publish-group"):
        project.table("items").override(batches["items"], partition={"day": D1}, by="on-call", reason="why")

    assert embedded.wap("publish-group", *named, "--by", "on-call", "--reason", "why").status == 0
    assert (embedded.ids(), embedded.ids("items")) == ({D1: [1]}, {D1: [9]})


def test_no_table_is_signalled_until_all_have_landed(stored, monkeypatch):
    project = grouped(stored)
    project.run_group({"orders": orders({D1: [1]}), "items": items(1)})
    before_commit_to(monkeypatch, "orders", kill)
    with pytest.raises(Killed):
        project.run_group({"orders": orders({D1: [2]}), "items": items(2)})

    assert (stored.ids("items"), stored.signals("items")) == ({D1: [2]}, {})
    stored.send(orders({D2: [3]}))
    assert [project.table(name).read(day=D1)["id"].to_pylist() for name in ("orders", "items")] == [[2], [2]]


def test_a_group_that_lands_in_part_is_completed_and_doubles_nothing(embedded, monkeypatch):
    project = grouped(embedded, mode="append")
    project.run_group({"orders": orders({D1: [1]}), "items": items(1)})
    before_commit_to(
        monkeypatch, "orders", lambda: write_deltalake(embedded.location(), orders({D1: [8]}), mode="append")
    )

    project.run_group({"orders": orders({D1: [2]}), "items": items(2)})

    assert (embedded.ids(), embedded.ids("items")) == ({D1: [1, 2, 8]}, {D1: [1, 2]})
    assert [embedded.signals(name)[str(D1)]["rows"] for name in ("orders", "items")] == [3, 2]


@pytest.mark.parametrize("arguments", [("orders=a.csv",), ("orders", "items"), ("orders=a.csv", "other=b.csv")])
def test_what_is_no_group_is_refused(embedded, arguments):
    grouped(embedded)
    assert embedded.wap("run-group", *arguments).status == 2


@pytest.mark.parametrize("change", ["audited alone first", "quarantine", "superseded"])
def test_a_reference_is_checked_against_what_will_really_be_published(embedded, change):
    project = grouped(embedded)
    project.run_group({"orders": orders({D1: [1]}), "items": items(1)})
    if change == "audited alone first":
        batches = {
            "orders": project.table("orders").write(orders({D1: [2]})),
            "items": project.table("items").write(items(1)),
        }
        assert project.table("items").audit(batches["items"]).passed
        project.publish_group(batches)
    else:
        with pytest.raises(wap.Held):
            project.run_group(
                {"orders": pa.concat_tables([orders({D1: [2]}), orders({D1: [3]}, -5)]), "items": items(3)}
            )
        embedded.contract(rules={"positive": {"check": "amount > 0", "mostly": 0, "on_fail": "quarantine"}})
        if change == "quarantine":
            project.table("orders").reaudit()
        else:
            embedded.contract()
            embedded.send(orders({D1: [1]}))
            embedded.wap("audit", "orders", embedded.ledger("SELECT batch FROM incidents")[0][0])
            ((batch,),) = embedded.ledger(
                "SELECT id FROM batches WHERE table_name = 'items' ORDER BY position DESC LIMIT 1"
            )
            project.table("items").publish(batch)

    assert (embedded.ids(), embedded.ids("items")) == ({D1: [1]}, {D1: [1]})


def test_a_rollback_undoes_the_half_of_a_group_that_landed(embedded, monkeypatch):
    project = grouped(embedded)
    project.run_group({"orders": orders({D1: [1]}), "items": items(1)})
    before_commit_to(monkeypatch, "orders", kill)
    with pytest.raises(Killed):
        project.run_group({"orders": orders({D1: [2]}), "items": items(2)})
    embedded.contract(rules={"small": "id < 2"})

    wap.open(embedded.root).table("items").rollback(partition={"day": D1})

    assert [project.table(name).read()["id"].to_pylist() for name in ("orders", "items")] == [[1], [1]]


def test_a_mistyped_repeat_leaves_the_group_together(embedded):
    grouped(embedded)
    own = f"orders={embedded.csv(orders({D1: [1]}))}"
    batch = embedded.wap("run-group", own, f"items={embedded.csv(items(9), 'items.csv')}").json[0]["batch"]
    assert embedded.wap("run-group", own, "items=absent.csv").status == 2
    assert (embedded.wap("publish", "orders", batch).status, embedded.ids()) == (1, {})


def test_a_late_reconciliation_does_not_cover_a_groups_signals(embedded, monkeypatch):
    project = grouped(embedded)
    project.run_group({"orders": orders({D1: [1]}), "items": items(1)})
    killed(
        monkeypatch,
        Publications,
        "conclude",
        lambda: project.run_group({"orders": orders({D1: [2]}), "items": items(2)}),
    )
    write_deltalake(embedded.location("items"), items(66), mode="append")
    # The reader takes the group to be unfinished, and another call concludes it before the reader has written.
    record_outcome = sync.record_outcome
    monkeypatch.setattr(sync, "record_outcome", lambda *_: False)

    def conclude():
        monkeypatch.setattr(sync, "record_outcome", record_outcome)
        project.table("orders").signals()

    once(monkeypatch, Signals, "reconcile", conclude)

    assert project.table("items").signals() == []
