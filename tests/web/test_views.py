"""What the views work out from the ledger."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import wap
from tests.playground import D1, D2, D3, orders
from tests.web.test_guard import client
from tests.web.world import FIRST, sales
from wap.core.profile.metrics import Metric
from wap.reporting.board import facts_of, tiles_of
from wap.reporting.scores import timeliness
from wap.reporting.trends import trends
from wap.web import graphs
from wap.web.overview import Overview
from wap.web.poller import problems_of
from wap.web.site import Site


def looked_at(play, table="orders"):
    ctx = wap.open(play.root).context(table)
    return ctx, (facts := facts_of(ctx)), tiles_of(facts)


def assert_bands_are_the_audits(play, partitions):
    """Returns the kinds of metric that there were findings on."""
    ctx, facts, tiles = looked_at(play)
    tiles, kinds = graphs.history(facts, tiles), set()
    for number, partition in enumerate(partitions):
        for check in partition["checks"]:
            if (evidence := check.get("evidence")) and "given" not in check["message"]:
                columns = tuple(filter(None, (check["column"], evidence.get("other_column"))))
                # Only the last few are shown, so that the rest come as history.
                found = trends(ctx, facts, tiles[max(number - 2, 0) : number + 1], columns)
                reading = found.readings[Metric(evidence["metric"], columns)][-1]
                assert list(reading) == pytest.approx([check["observed"], *evidence["expected"]]), check["message"]
                kinds.add(evidence["metric"])
    return kinds


def test_each_band_is_the_range_that_the_audit_expected(embedded):
    embedded.contract(columns=None, anomalies={"holidays": ["01-20"]})
    rows = sales(FIRST + timedelta(day) for day in range(50)).to_pydict()
    for number, day in enumerate((each - FIRST).days for each in rows["day"]):
        rows["amount"][number] *= 100 if day == 41 else 1
        rows["shop"][number] = "WEST" if day == 44 else rows["shop"][number]
        rows["tip"][number] = None if day == 47 else rows["tip"][number]
    kinds = assert_bands_are_the_audits(embedded, embedded.send(pa.table(rows))["partitions"])
    assert {"rows", "nulls", "magnitude", "unseen"} <= kinds


def test_a_table_with_no_partitions_has_its_bands_from_its_own_publications(embedded):
    embedded.contract(columns=None, partition_by=None, anomalies=True)
    dice = np.random.default_rng(0)
    sent = [pa.table({"x": pa.array(dice.normal(size=50), mask=np.full(50, n == 4))}) for n in (0, 1, 2, 3, 4, 5, 4)]
    sent = [rows.append_column("y", pa.array(dice.normal(size=50))) for rows in sent]
    assert "nulls" in assert_bands_are_the_audits(embedded, [embedded.send(rows)["partitions"][0] for rows in sent])


def test_a_state_follows_staging_discarding_and_rollback(embedded):
    embedded.contract(rules={"paid": "amount > 0"})
    table, overview = embedded.table(), Overview(Site(wap.open(embedded.root)))

    def states():
        tiles = looked_at(embedded)[2]
        assert [cell.state for cell in overview.summaries()[0].strip] == [tile.state for tile in tiles]
        return [(tile.state, tile.signal and tile.signal.rows) for tile in tiles]

    embedded.send(orders({D1: [1], D2: [1]}))
    embedded.send(orders({D1: [1, 2]}))
    bad = embedded.send(orders({D2: [1, 2, 3]}, amount=-1))["batch"]
    table.audit(table.write(orders({D3: [1]})))
    assert states() == [("pass", 2), ("held", 1), ("unpublished", None)]
    table.discard(bad, by="Ada", reason="A bad export")
    assert states() == [("pass", 2), ("pass", 1), ("unpublished", None)]
    table.rollback(partition={"day": D1})
    assert states() == [("pass", 1), ("pass", 1), ("unpublished", None)]


def test_each_view_reads_either_ledger(stored):
    stored.contract(rules={"paid": "amount > 0"})
    stored.send(orders({D1: [1], D2: [1]}))
    stored.send(orders({D3: [1]}, amount=-1))
    visitor, own = client(stored), "/tables/orders"
    expected = {
        "/": "day=2024-03-03: held",
        "/incidents": "(amount &gt; 0) does not hold",
        own: "day=2024-03-02: pass",
        own + '/partition?key={"day":"2024-03-03"}': "-1.00",
        own + "/incidents/1": "wap override orders",
        own + "/metrics?column=amount": "2024-03-03: -1",
        own + "/quality": "0% (paid on amount)",
    }
    assert [address for address, words in expected.items() if words not in visitor.get(address).text] == []
    assert problems_of(wap.open(stored.root), "orders", watching=False) == ()


def test_timeliness_is_the_share_that_had_come_by_each_deadline(embedded):
    embedded.contract(partition_by=["day", "zip"], schedule="daily")
    for day, zip_, came in [(1, "a", "02 00"), (1, "b", "02 00"), (2, "a", "03 00"), (2, "b", "03 09")]:
        batch = embedded.send(orders({date(2024, 3, day): [1]}).set_column(2, "zip", [[zip_]]))["batch"]
        embedded.ledger(f"UPDATE audits SET audited_at = '2024-03-{came}:30:00.000000' WHERE batch = '{batch}'")
    found = timeliness(*looked_at(embedded), datetime(2024, 3, 4, 12, tzinfo=UTC))
    assert {due.day: score.share for due, score in found.items()} == {2: 1, 3: 0.5, 4: 0}


def test_a_closed_incident_keeps_no_value_of_a_column_that_became_sensitive(embedded):
    embedded.suite(("expect_column_max_to_be_between", {"column": "id", "max_value": 9}))
    embedded.contract(suites=["orders"])
    embedded.send(orders({D1: [777001]}))
    assert "777001" in client(embedded).get("/incidents").text.replace(",", "")
    embedded.contract(sensitive=["id"])
    embedded.table().reaudit()
    for address in ("/incidents?closed", "/tables/orders/incidents/1"):
        text = client(embedded).get(address).text
        assert "[sensitive]" in text and "777001" not in text.replace(",", "")


def test_extreme_dates_and_values_break_no_view(embedded):
    embedded.contract(columns=None, anomalies=True)
    days = [date(1, 1, 1), D1, D2, D3, date(2024, 3, 4), date(2024, 3, 5), date(9999, 12, 31), None]
    embedded.send(pa.table({"day": days, "x": [1e308, -1e308, float("nan"), float("inf"), 5e-324, 0.0, None, 1.0]}))
    for view in ("", "/metrics", "/metrics?column=x", "/quality", "?page=9", "/metrics?page=9", "/quality?page=9"):
        assert client(embedded).get(f"/tables/orders{view}").status_code == 200, view


def test_a_report_refuses_what_it_cannot_save(embedded):
    batch, out = embedded.table().write(orders({D1: [1]})), embedded.root / "report.html"
    refusals = {
        "has not been audited": ("orders", batch, "--out", out),
        "has no batch": ("orders", "unknown", "--out", out),
        "has no contract": ("order", "--out", out),
        "Name an .html file": ("orders", "--out", embedded.root / "signal_tables/orders.yml"),
    }
    for words, arguments in refusals.items():
        result = embedded.wap("report", *arguments)
        assert result.status == 2 and words in result.err
    assert not out.exists()


def test_a_day_is_safe_only_if_every_partition_of_it_has_a_signal(embedded):
    embedded.contract(columns=None, partition_by=["hour"], timezone="America/New_York", rules={"paid": "n > 0"})
    embedded.contract("monthly", columns=None, partition_by=["month"])
    embedded.contract("whole", columns=None, partition_by=None, rules={"paid": "n > 0"})
    embedded.contract("nightly", schedule="daily", deadline="2d")
    today, start = datetime.now(UTC).date(), datetime(2024, 3, 1, 5, tzinfo=UTC)  # midnight in New York
    hours = [start + timedelta(hours=n) for n in (*range(25), 47, 48)]
    embedded.send(pa.table({"hour": hours, "n": [1] * len(hours)}))
    embedded.send(pa.table({"month": ["2024-03", f"{today:%Y-%m}"], "n": [1, 1]}), "monthly")
    embedded.send(orders({today - timedelta(2): [1]}), "nightly")
    for n in (1, 0):
        embedded.send(pa.table({"n": [n]}), "whole")
    overview = Overview(Site(wap.open(embedded.root)))

    def told(table, day=None):
        safety = overview.summaries(day, of=table)[0].safety
        return f"{safety.verdict}: {' '.join([*safety.doubts, safety.basis])}"

    assert told("orders", D1).startswith("safe: 24 rows in 24 partitions")
    assert told("orders", D2).startswith("not safe: 22 of 24 partitions cannot be read. hour=2024-03-02T06:00:00Z has")
    assert told("orders", D3).startswith("not safe: 23 of 24")
    assert told("orders").startswith("no data: It has no partition for this day. The latest is hour=2024-03-03")
    assert told("monthly", D2).startswith("safe: 1 row") and "before this day had ended" in told("monthly", today)
    assert told("whole").startswith("safe, with a caveat: A newer batch is held")
    assert told("nightly").startswith("not due yet")


def test_a_caveat_outlasts_a_later_append_or_audit(embedded):
    embedded.contract(mode="append", key=["id"])
    embedded.send(orders({D1: [*range(50), 0]}))
    assert embedded.wap("repair", "orders", "--by", "Ada").status == 0
    embedded.send(orders({D1: [99]}), complete=True)
    embedded.contract("monthly", columns=None, partition_by=["month"])
    batch = embedded.send(pa.table({"month": ["2024-03"], "n": [1]}), "monthly")["batch"]
    embedded.ledger(f"UPDATE audits SET audited_at = '2024-03-01 09:00:00.000000' WHERE batch = '{batch}'")
    embedded.contract("monthly", columns=None, partition_by=["month"], rules={"counted": "n > 0"})
    embedded.table("monthly").audit(batch)
    shown = client(embedded).get(f"/?day={D1}").text
    assert [each for each in ("It was repaired.", "sent before this day had ended") if each not in shown] == []


def test_the_page_of_an_environment_names_it_and_queries_it(embedded):
    embedded.file("conf/wap.yml", "environments: {prod: {warehouse: prod}}")
    project = wap.open(embedded.root, env="prod")
    project.table("orders").run(orders({D1: [424242]}))
    visitor = client(embedded, site=Site(project))
    shown = visitor.get('/tables/orders/partition?key={"day":"2024-03-01"}').text
    assert "(prod)" in shown and "--reason TEXT --env prod" in shown
    assert "424242" in visitor.post("/tables/orders/ask", data={"sql": "SELECT id FROM orders"}).text
