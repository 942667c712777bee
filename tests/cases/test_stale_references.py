"""A verdict that looked into another table is given again once that table has changed."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable

import wap
from tests.interruptions import killed
from tests.playground import D1, D2, checks_of, orders
from wap.adapters.ledger.audits import Audits
from wap.adapters.tables.delta.link import LinkCommitter

KNOWN = "SELECT * FROM {batch} WHERE id IN (SELECT id FROM customers)"


def customers(play, *ids, **options):
    play.table("customers").run(pa.table({"id": ids}), **options)


def shop(play, **contract):
    play.contract("customers", partition_by=[], columns={"id": "bigint"})
    play.contract(**contract or {"references": {"id": "customers.id"}})
    customers(play, 1, 2)


def audited(play, ids_by_day, table="orders"):
    batch = play.table(table).write(play.native(orders(ids_by_day)))
    assert play.table(table).audit(batch).passed
    return batch


def audits(play):
    return play.ledger("SELECT count(*) FROM audits WHERE table_name = 'orders'")[0][0]


def test_publish_checks_a_reference_again_once_its_table_has_changed(play):
    shop(play)
    batch = audited(play, {D1: [2], D2: [1]})
    customers(play, 1, 3)

    result = play.wap("publish", "orders", batch)

    assert (result.status, result.verdicts) == (1, ["fail", "pass"])
    assert checks_of(result.json["partitions"][0])["references"]["unexpected"] == 1
    assert (play.ids(), list(play.signals())) == ({D2: [1]}, [str(D2)])


@pytest.mark.parametrize("change", ["rollback", "outside"])
def test_a_reference_goes_stale_however_its_row_goes(embedded, change):
    shop(embedded)
    customers(embedded, 3, mode="append")
    batch = audited(embedded, {D1: [3]})
    if change == "rollback":
        embedded.table("customers").rollback()
    else:
        DeltaTable(embedded.location("customers")).delete("id = 3")

    assert (embedded.wap("publish", "orders", batch).status, embedded.ids()) == (1, {})


def test_a_query_of_a_suite_is_run_again_even_after_an_append(embedded):
    embedded.suite(("unexpected_rows_expectation", {"unexpected_rows_query": KNOWN}))
    shop(embedded, suites=["orders"])
    batch = audited(embedded, {D1: [3]})
    customers(embedded, 3, mode="append")

    assert (embedded.wap("publish", "orders", batch).status, embedded.ids()) == (1, {})


def test_a_reference_is_not_checked_again_for_rows_that_were_only_added(embedded):
    shop(embedded)
    batch = audited(embedded, {D1: [2]})
    customers(embedded, 3, mode="append")

    assert (embedded.wap("publish", "orders", batch).status, audits(embedded)) == (0, 1)


def test_a_group_is_held_whole_for_a_reference_that_has_gone_stale(embedded):
    shop(embedded)
    embedded.contract("items")
    members = {table: audited(embedded, {D1: [2]}, table) for table in ("orders", "items")}
    customers(embedded, 1, 3)

    reports = wap.open(embedded.root).publish_group(members)

    assert all(report.held for report in reports)
    assert embedded.ids() == embedded.ids("items") == {}


def test_an_interrupted_publication_does_not_land_on_a_reference_that_has_gone_stale(embedded, monkeypatch):
    shop(embedded)
    batch = audited(embedded, {D1: [2]})
    killed(monkeypatch, LinkCommitter, "commit", lambda: embedded.table().publish(batch))
    customers(embedded, 1, 3)

    assert (embedded.wap("publish", "orders", batch).status, embedded.ids()) == (1, {})


def test_a_table_that_changes_during_every_audit_does_not_stop_those_that_refer_to_it(embedded, monkeypatch):
    shop(embedded)
    add = Audits.add

    def overtaken(self, audit, *args, **kwargs):
        if audit.table == "orders":
            customers(embedded, 1, 2)
        add(self, audit, *args, **kwargs)

    monkeypatch.setattr(Audits, "add", overtaken)
    embedded.send(orders({D1: [2]}))

    assert (embedded.ids(), audits(embedded)) == ({D1: [2]}, 4)
