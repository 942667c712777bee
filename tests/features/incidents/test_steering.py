"""Overrides, reaudits, mutes and exclusions."""

import sqlite3
from contextlib import closing

import pytest

from tests.core.profile.series import changed, day, days_of, without_amounts
from tests.playground import checks_of
from wap.adapters.ledger.publications import Publications
from wap.core.errors import ServiceError

DECIDED = ("--by", "on-call", "--reason", "known")


@pytest.fixture
def learnt(embedded):
    embedded.contract(columns=None, anomalies=True)
    embedded.send(days_of([1000 + number % 9 for number in range(30)]))
    return embedded


def verdict(play, rows):
    (partition,) = play.send(rows)["partitions"]
    return partition["verdict"]


def override(play, batch, number, *options):
    assert play.wap("override", "orders", batch, "--partition", f"day={day(number)}", *DECIDED, *options).status == 0


@pytest.mark.parametrize("daily", [True, False], ids=["daily runs", "one batch"])
def test_one_override_and_one_reaudit_end_a_run_of_holds(learnt, daily):
    sent = [days_of([3000 + n], start=30 + n) for n in range(5)] if daily else [days_of([3000] * 5, start=30)]
    batches = [learnt.send(rows)["batch"] for rows in sent]
    learnt.send(without_amounts(days_of([3000], start=35), 0.5))
    assert len(learnt.table().incidents()) == 6

    override(learnt, batches[0], 30)
    result = learnt.wap("reaudit", "orders")

    outcomes = [(p["key"]["day"], p["published"]) for report in result.json for p in report["partitions"]]
    assert (result.status, outcomes) == (1, [(str(day(n)), n < 35) for n in range(31, 36)])
    assert [str(incident.key) for incident in learnt.table().incidents()] == [f"day={day(35)}"]
    assert [p["verdict"] for p in learnt.send(days_of([3000] * 40 + [1000], start=36))["partitions"]] == [
        "pass"
    ] * 40 + ["fail"]


def test_after_an_overridden_spike_the_old_level_passes(learnt):
    override(learnt, learnt.send(days_of([3000], start=30))["batch"], 30)
    assert not any(p["verdict"] == "fail" for p in learnt.send(days_of([1000] * 3, start=31))["partitions"])


def test_a_one_off_override_teaches_nothing_until_it_is_included(learnt):
    override(learnt, learnt.send(days_of([3000], start=30))["batch"], 30, "--one-off")
    assert verdict(learnt, days_of([3000], start=31)) == "fail"
    learnt.wap("include", "orders", "--partition", f"day={day(30)}", *DECIDED)
    assert learnt.wap("reaudit", "orders").status == 0


def test_an_excluded_partition_stays_published_and_no_longer_counts(learnt):
    override(learnt, learnt.send(days_of([3000], start=30))["batch"], 30)

    result = learnt.wap("exclude", "orders", "--partition", f"day={day(30)}", *DECIDED)

    assert result.json["excluded"] == [{"day": str(day(30))}]
    assert str(day(30)) in learnt.signals()
    assert verdict(learnt, days_of([3000], start=31)) == "fail"
    assert learnt.ledger("SELECT details ->> 'by' FROM events WHERE kind = 'baseline_changed'") == [("on-call",)]


def test_a_reaudit_takes_the_later_batch_and_publishes_only_what_was_held(learnt):
    older, newer = (learnt.table().write(days_of([1000, rows], start=30)) for rows in (3000, 3001))
    for batch in (newer, older):
        learnt.table().audit(batch)
    learnt.contract(columns=None, anomalies={"accept": [str(day(31))]})

    (report,) = learnt.table().reaudit()

    assert (report.batch, learnt.signals()[str(day(31))]["rows"]) == (newer, 3001)
    assert str(day(30)) not in learnt.signals()
    assert learnt.table().incidents() == []


def test_a_reaudit_that_fails_before_it_publishes_can_be_repeated(learnt, monkeypatch):
    def down(*_):
        raise ServiceError("down")

    learnt.send(days_of([3000], start=30))
    learnt.contract(columns=None, anomalies=False)
    with monkeypatch.context() as patch:
        patch.setattr(Publications, "intend", down)
        assert learnt.wap("reaudit", "orders").status == 3
    assert learnt.wap("reaudit", "orders").status == 0
    assert str(day(30)) in learnt.signals()


def test_a_mute_lets_its_column_through_and_the_holds_resume_when_it_expires(learnt):
    def broken(number, rows=1000):
        return without_amounts(days_of([rows], start=number), 0.5)

    assert learnt.wap("mute", "orders", "--column", "AMOUNT", "--until", "2d", *DECIDED).json[0]["column"] == "amount"
    muted = [learnt.send(broken(number))["partitions"][0] for number in (30, 31, 32)]
    assert [partition["verdict"] for partition in muted] == ["warn"] * 3
    assert "Muted by on-call until" in checks_of(muted[-1])["anomaly"]["message"]
    assert verdict(learnt, broken(33, rows=200)) == "fail"

    with closing(sqlite3.connect(learnt.root / "warehouse/_wap/ledger.db")) as ledger, ledger:
        ledger.execute("UPDATE mutes SET until = datetime(until, '-2 days')")

    assert learnt.wap("mutes", "orders").json == []
    assert verdict(learnt, broken(34)) == "fail"


def test_a_mute_spares_no_rule_and_can_be_lifted(learnt):
    learnt.contract(columns=None, anomalies=True, rules={"filled": "amount IS NOT NULL"})
    learnt.wap("mute", "orders", "--until", "12h", *DECIDED)
    assert verdict(learnt, days_of([200], start=30)) == "warn"
    assert verdict(learnt, without_amounts(days_of([1000], start=31), 0.01)) == "fail"
    assert learnt.wap("unmute", "orders", "--by", "on-call").json == []
    assert verdict(learnt, days_of([200], start=32)) == "fail"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (("mute", "--until", "soon", *DECIDED), "is no time"),
        (("mute", "--until", "2020-01-01", *DECIDED), "has passed"),
        (("mute", "--until", "99w", *DECIDED), "a year at most"),
        (("mute", "--until", "1d", "--column", "amont", *DECIDED), "amount"),
        (("mute", "--until", "1d", "--by", " ", "--reason", "x"), "a person's name"),
        (("unmute", "--by", "on-call"), "has no mute"),
        (("exclude", *DECIDED), "Name the partition"),
        (("exclude", "--partition", "day=2030-01-01", *DECIDED), "never published day=2030-01-01"),
    ],
)
def test_a_wrong_decision_is_refused(embedded, call, words):
    embedded.contract(columns=None)
    embedded.send(days_of([5]))
    result = embedded.wap(call[0], "orders", *call[1:])
    assert (result.status, words in result.err) == (2, True)


@pytest.mark.parametrize("stated", [{"sensitivity": "loud"}, {"holidays": ["Narnia"]}, {"holidays": ["13-45"]}])
def test_a_wrong_setting_is_refused(embedded, stated):
    embedded.contract(anomalies=stated)
    result = embedded.wap("validate", "orders")
    assert (result.status, f"anomalies.{next(iter(stated))}" in result.err) == (2, True)


def test_an_incident_hides_the_figures_of_a_column_that_has_since_become_sensitive(learnt):
    learnt.send(changed(days_of([1000], start=30), "amount", lambda _: 987654.0))
    assert "987,654" in learnt.wap("incidents", "orders").out
    learnt.contract(columns=None, anomalies=True, sensitive=["amount"])
    assert "987" not in "".join(cause["evidence"] for cause in learnt.wap("incidents", "orders").json[0]["causes"])
