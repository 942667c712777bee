"""Previewing and confirming an override, a discard, a rollback and a dismissal, with no browser."""

import html
import re
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import wap
from tests.playground import D1, D2, D3, orders
from tests.web.test_guard import client
from tests.web.test_repairing import words
from wap.core.model.partition import PartitionKey
from wap.gate.publish.preview import PreparedDecision
from wap.web.links import Links

pytestmark = pytest.mark.usefixtures("in_process")
ON_SPARK = [pytest.mark.spark, pytest.mark.matrix]
PAID = {"paid": "amount > 0"}


class Previewed:
    def __init__(self, play, action, batch=None, table="orders", incident=None, **key):
        key = PartitionKey.of(key) if key else None
        self.address = Links().table(table, "decide", action=action, batch=batch, key=key, incident=incident)
        self.visitor = client(play)
        self.text = (response := self.visitor.post(self.address)).text
        self.words = words(response)

    def confirm(self, **form):
        shown = re.search('name="preview" value="(.*?)"', self.text)[1]
        form = {"step": "confirm", "preview": shown, "by": "Ada", "reason": "Checked", **form}
        return words(self.visitor.post(self.address, data=form))


def held(play, rows, table="orders"):
    return play.send(orders(rows, amount=-1), table)["batch"]


@pytest.fixture(params=["embedded", *(pytest.param(each, marks=ON_SPARK) for each in ("spark", "by_name"))])
def anywhere(request):
    return request.getfixturevalue(request.param)


def test_a_feed_of_changes_is_decided_on_and_shown_with_the_table_reconciled_to_it(anywhere):
    play = anywhere
    feed = {"order_by": "seq", "delete_when": "op = 'D'", "except": ["op"]}
    play.contract(columns=None, mode="merge", key=["id"], key_scope="table", changes=feed, rules=PAID)

    def changes(*rows):
        return pa.Table.from_pylist([dict(zip(("day", "id", "amount", "seq", "op"), r, strict=True)) for r in rows])

    play.send(changes((D1, 1, 5, 1, "U"), (D1, 2, 5, 1, "U"), (D1, 3, 5, 1, "U")))
    moved = play.send(changes((D2, 1, -5, 2, "U"), (D1, 2, None, 2, "D")))["batch"]
    override = Previewed(play, "override", moved, day=D2)
    assert re.search(
        f"2 partitions, which change together.*{D1} 3 rows .* 1 row .*{D2} no signal 1 row", override.words
    )
    assert "Done" in override.confirm() and play.ids() == {D1: [3], D2: [1]}
    assert "Done" in Previewed(play, "rollback", moved, day=D1).confirm() and play.ids() == {D1: [1, 2, 3]}

    if not play.session:
        same = {"total": {"with": "orders", "this": "sum(amount)", "that": "sum(amount)"}}
        play.contract("totals", upstream=["orders"], reconcile=same)
        play.send(orders({D1: [1]}, amount=14), "totals")
        assert re.search("total.*14.*15", words(override.visitor.get("/tables/totals/incidents/2")))
        assert "0% (total" in override.visitor.get("/tables/totals/quality").text
    partition = Links().table("orders", "partition", key=PartitionKey.of({"day": D2}))
    views = [f"/tables/orders{view}" for view in ("", "/metrics?column=amount", "/quality", "/incidents/1")]
    assert [override.visitor.get(each).status_code for each in (f"/?day={D1}", partition, *views)] == [200] * 6


def test_nothing_is_done_unless_it_is_what_was_shown(embedded, monkeypatch):
    embedded.contract(rules=PAID, mode="append")
    embedded.contract("gold", upstream=["orders"])
    good, bad = embedded.send(orders({D1: [1]}))["batch"], held(embedded, {D1: [2]})
    rollback, override = Previewed(embedded, "rollback", good, day=D1), Previewed(embedded, "override", bad, day=D1)
    assert "Give a reason" in override.confirm(reason=" ") and "Give your name" in override.confirm(by="")
    assert client(embedded, read_only=True).post(override.address).status_code == 403

    embedded.table("gold").run(embedded.table().read(day=D1))
    assert re.search("has changed since your preview.*gold loses 1 signal", rollback.confirm())
    assert re.search("has changed since your preview.*lacks these rows", override.confirm())

    override, carry_out = Previewed(embedded, "override", bad, day=D1), PreparedDecision.carry_out
    with monkeypatch.context() as patch:  # between the last look and the commit
        patch.setattr(PreparedDecision, "carry_out", lambda *call: (embedded.send(orders({D1: [3]})), carry_out(*call)))
        assert re.search("has changed since the preview.* 2 rows .* 3 rows", override.confirm())
    assert embedded.ids() == {D1: [1, 3]}

    embedded.contract(mode="append")
    passing = Previewed(embedded, "override", bad, day=D1)
    assert "passes its checks now" in passing.words and len(embedded.table().incidents()) == 1
    assert "Done" in passing.confirm() and embedded.ids() == {D1: [1, 2, 3]}
    assert "is not held now" in passing.confirm()


def test_a_rollback_foresees_just_the_signals_that_are_then_lost(embedded):
    embedded.contract("gold", upstream=["orders"])
    embedded.contract("board", upstream=["gold"])
    embedded.send(orders({D1: [1], D2: [1]}))
    embedded.table("gold").run(embedded.table().read(day=D1))  # from rows that come back
    batch = embedded.send(orders({D1: [2], D2: [2], D3: [2]}))["batch"]
    embedded.table("gold").run(embedded.table().read(day=D2))
    embedded.table("board").run(embedded.table("gold").read())
    rollback = Previewed(embedded, "rollback", batch)
    assert re.findall(r"(\w+) loses 1 signal day=([\d-]+)", rollback.words) == [("gold", str(D2)), ("board", str(D2))]
    assert "Done" in rollback.confirm() and embedded.ids() == {D1: [1], D2: [1]}
    assert [list(embedded.signals(table)) for table in ("gold", "board")] == [[str(D1)]] * 2


def test_an_override_shows_and_publishes_the_whole_group(embedded):
    for table in ("orders", "items"):
        embedded.contract(table, rules=PAID)
    with pytest.raises(wap.Held) as caught:
        wap.open(embedded.root).run_group(dict.fromkeys(("orders", "items"), orders({D1: [1]}, amount=-1)))
    override = Previewed(embedded, "override", caught.value.reports[0].batch, day=D1)
    assert override.words.count("fail paid") == 2 and f"items, day={D1}" in override.words
    assert "Done" in override.confirm() and embedded.ids() == embedded.ids("items") == {D1: [1]}


def test_a_discard_and_a_dismissal_show_on_their_days(embedded):
    days = [datetime.now(UTC).date() - timedelta(back) for back in (3, 2, 1)]
    embedded.contract(rules=PAID, schedule="daily", deadline="0s")
    embedded.send(orders({days[0]: [1]}))
    discard = Previewed(embedded, "discard", held(embedded, {days[0]: [2]}), day=days[0])
    assert "(no change)" in discard.words and "Done" in discard.confirm(reason="Bob overrode batch one")
    (late,) = embedded.table().incidents()
    assert "Done" in Previewed(embedded, "dismiss", incident=late.id).confirm(reason="A holiday")
    visitor = discard.visitor
    shown = re.findall(r'href="([^"]*)" title="day=[\d-]+: (\w+)', visitor.get("/tables/orders").text)
    told = {state: words(visitor.get(html.unescape(address))) for address, state in shown}
    assert told.keys() == {"pass", "dismissed"} and "was discarded by Ada" in told["pass"]
    assert re.search("Dismissed by Ada .*: A holiday", told["dismissed"])
    assert re.findall(r"</i>(\w+)", visitor.get("/incidents?closed").text) == ["dismissed", "discarded"]


def test_an_override_shows_the_columns_that_it_adds_or_widens(embedded):
    embedded.contract(columns=None, rules=PAID)
    embedded.send(pa.table({"day": [D1], "amount": pa.array([1], pa.int32())}))
    embedded.contract(columns={"day": "date", "amount": "bigint", "tip": "bigint"}, rules=PAID)
    batch = embedded.send(pa.table({"day": [D2], "amount": [-1], "tip": [1]}))["batch"]
    override = Previewed(embedded, "override", batch, day=D2)
    assert "gains the column tip. The whole table gets a wider type for amount." in override.words
    assert "Done" in override.confirm() and embedded.published()[0].keys() == {"day", "amount", "tip"}


def test_published_rows_that_fail_a_later_audit_are_never_plainly_safe(embedded):
    batch = embedded.send(orders({D1: [1]}, amount=-1))["batch"]
    embedded.contract(rules=PAID)
    embedded.table().audit(batch)
    discard = Previewed(embedded, "discard", batch, day=D1)
    assert "readers keep them" in discard.words
    assert "Readers still get these rows" in words(discard.visitor.get("/tables/orders/incidents/1"))
    waiting = words(discard.visitor.get(f"/?day={D1}"))
    assert "Done" in discard.confirm()
    for shown in (waiting, words(discard.visitor.get(f"/?day={D1}"))):
        assert re.search("with a caveat.*failed an audit after they were published", shown) and "newer" not in shown
    assert "Done" in Previewed(embedded, "rollback", batch, day=D1).confirm() and embedded.ids() == {}
