"""What a budget leaves out is reported, is run later, and withdraws the signal if it then fails."""

import json
from dataclasses import replace
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from tests.features.streaming.tap import CONTRACT, Tap, at, events
from tests.interruptions import killed
from tests.playground import D1, D2, D3, checks_of, orders
from wap.adapters.ledger.budgets import Budgets
from wap.api.wiring import EXTENSIONS
from wap.features.budget import settle
from wap.features.budget.choice import Choice
from wap.features.budget.scheduler import scheduler_for

RULES = {"positive": "amount > 0", "small": "amount < 100"}
NO_TIME = {"time": "0", "soft": ["small"]}


def hurried(play, **contract):
    """Returns a table with a first batch, so that another is expected soon and checks are left for it."""
    play.contract(rules=RULES, budget=NO_TIME, **contract)
    play.send(orders({D1: [1]}))
    return play.table()


def statuses(report):
    (partition,) = report["partitions"]
    return [checks_of(partition)[name]["status"] for name in RULES]


def test_a_soft_rule_that_fails_later_withdraws_the_signal_and_a_hard_one_never_waits(play):
    table = hurried(play)
    assert statuses(play.send(orders({D3: [3]}, amount=-1))) == ["fail", "skipped"]
    assert statuses(play.send(orders({D2: [2]}, amount=500))) == ["pass", "skipped"]
    assert list(play.signals()) == [str(D1), str(D2)]
    assert statuses(table.settle().to_json()) == ["pass", "fail"]
    assert list(play.signals()) == [str(D1)]
    assert sorted(dict(each.key.parts)["day"] for each in table.incidents()) == [str(D2), str(D3)]
    assert all(each.causes for each in table.incidents()) and not table.settle().partitions


@pytest.mark.parametrize("call", [("settle", "orders"), ("watch",)])
def test_checks_that_pass_later_take_the_place_of_those_skipped(embedded, call):
    hurried(embedded)
    sent = embedded.wap("run", "orders", embedded.csv(orders({D2: [2]})), as_json=False)
    assert "wap settle orders" in sent.out
    before = embedded.signals()
    assert embedded.wap(*call).status == 0 and embedded.signals() == before
    assert statuses(embedded.wap("audit", "orders", before[str(D2)]["batch"]).json) == ["pass", "pass"]


def test_a_job_that_no_other_follows_soon_runs_the_rest_itself(embedded):
    embedded.contract(rules=RULES, budget=NO_TIME)
    sent = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]}, amount=500)))
    assert (sent.status, statuses(sent.json), embedded.signals()) == (1, ["pass", "fail"], {})


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("mend", ["override", "rollback"])
def test_a_withdrawn_partition_can_be_accepted_or_undone(embedded, mode, mend):
    table = hurried(embedded, mode=mode)
    embedded.send(orders({D1: [2]}, amount=500))
    table.settle()
    (incident,) = table.incidents()
    if mend == "override":
        table.override(incident.batch, partition={"day": D1}, by="owner", reason="a large order")
    else:
        table.rollback(partition={"day": D1})
    expected = {"replace": [2], "append": [1, 2]}[mode] if mend == "override" else [1]
    assert (embedded.ids(), list(embedded.signals())) == ({D1: expected}, [str(D1)])
    assert not table.settle().partitions


def test_rows_that_failed_later_are_not_vouched_for_by_the_next_append_or_a_retry(embedded):
    table = hurried(embedded, mode="append")
    bad = embedded.csv(orders({D1: [2]}, amount=500))
    table.run(bad)
    table.settle()
    assert statuses(embedded.send(orders({D1: [3]}))) == ["pass", "fail"]
    embedded.wap("run", "orders", bad)
    assert (embedded.signals(), embedded.ids()) == ({}, {D1: [1, 2]})


@pytest.mark.parametrize(("owner", "step"), [(Budgets, "failed"), (settle, "_audit_in_full"), (Budgets, "clear")])
def test_a_killed_settlement_is_finished_by_the_next(embedded, monkeypatch, owner, step):
    table = hurried(embedded)
    embedded.send(orders({D2: [2]}, amount=500))
    killed(monkeypatch, owner, step, table.settle)
    table.settle()
    assert (list(embedded.signals()), len(table.incidents())) == ([str(D1)], 1)


def test_a_stream_settles_as_it_goes(embedded):
    embedded.contract(**CONTRACT | {"rules": RULES, "budget": NO_TIME | {"settle_within": "0"}})
    Tap(embedded).send(events({at(D1): [1]}, amount=500))
    assert (embedded.signals(), len(embedded.table().incidents())) == ({}, 1)


def test_an_anomaly_that_was_left_out_is_found_later_and_stays_out_of_history(embedded):
    embedded.contract(anomalies=True)
    days = [D1 + timedelta(number) for number in range(34)]
    embedded.send(orders({day: range(200 + number % 5) for number, day in enumerate(days[:-2])}))
    embedded.contract(anomalies=True, budget="0")
    embedded.send(orders({days[-2]: range(202)}))
    (partition,) = embedded.send(orders({days[-1]: range(20)}))["partitions"]
    assert (partition["published"], checks_of(partition)["anomaly"]["status"]) == (True, "skipped")
    assert embedded.wap("settle", "orders").status == 1
    assert list(embedded.signals()) == list(map(str, days[:-1]))


def test_with_time_enough_everything_runs_and_each_choice_replays(embedded):
    embedded.contract(rules=RULES, budget={"time": "1h", "soft": ["small"]}, sensitive=["id"])
    for number in range(7):
        assert statuses(embedded.send(orders({D1 + timedelta(number): [7654321]}))) == ["pass", "pass"]
    told = embedded.wap("budget", "orders").json
    assert [(each["left_out"], each["replays"]) for each in told] == [([], True)] * 7
    assert told[-1]["risk"] < told[0]["risk"]
    ((remembered,),) = embedded.ledger("SELECT controller FROM tables")
    assert {kind for column, kind in json.loads(remembered)["outlines"][1] if column == "id"} == {"bytes", "nulls"}
    embedded.ledger("UPDATE spendings SET choice = json_set(choice, '$.chosen', json('[]'))")
    assert "differs" in embedded.wap("budget", "orders", told[0]["batch"], as_json=False).out


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ("soon", "a number and a unit"),
        ({"time": "1s", "soft": ["key"]}, "key cannot be soft"),
        ({"time": "1s", "soft": ["aside"]}, "sets rows aside"),
    ],
)
def test_a_wrong_budget_is_refused(embedded, budget, words):
    embedded.contract(key=["id"], rules={"aside": {"check": "amount > 0", "on_fail": "quarantine"}}, budget=budget)
    refused = embedded.wap("validate", "orders")
    assert (refused.status, words in refused.err) == (2, True)


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_a_rollback_runs_the_checks_that_the_restored_rows_never_had(embedded, mode):
    table = hurried(embedded, mode=mode, key=["id"])
    embedded.send(orders({D1: [1]}, amount=500))
    embedded.send(orders({D1: [1]}, amount=5))
    assert not table.settle().held
    (partition,) = table.rollback(partition={"day": D1}).partitions
    assert (partition.published, embedded.signals(), len(table.incidents())) == (False, {}, 1)


def test_a_rollback_does_not_vouch_for_the_earlier_append_that_failed(embedded):
    table = hurried(embedded, mode="append")
    embedded.send(orders({D1: [2]}, amount=500))
    embedded.send(orders({D1: [3]}))
    table.settle()
    table.rollback(partition={"day": D1})
    assert (embedded.ids(), embedded.signals(), len(table.incidents())) == ({D1: [1, 2]}, {}, 1)


@pytest.mark.parametrize("later", [{"rules": {"tiny": "amount < 100"}}, {"rules": RULES}])
def test_a_check_that_is_owed_still_runs_under_another_name_and_with_no_budget(embedded, later):
    embedded.contract(rules=RULES, budget=NO_TIME)
    embedded.send(orders({D1: [1]}))
    embedded.send(orders({D2: [2]}, amount=500))
    embedded.ledger("UPDATE debts SET due = '2000-01-01 00:00:00.000000'")
    embedded.contract(**later)
    embedded.send(orders({D3: [3]}))
    assert list(embedded.signals()) == [str(D1), str(D3)]


def test_an_override_of_a_late_failure_leaves_nothing_owed(embedded):
    table = hurried(embedded)
    batch = embedded.send(orders({D2: [2]}, amount=500))["batch"]
    table.settle()
    table.override(batch, partition={"day": D2}, by="owner", reason="a large order")
    assert embedded.ledger("SELECT kind FROM debts") == []


def test_rows_that_are_sent_again_are_held_without_the_whole_profile(play, monkeypatch):
    def day(number, values):
        numbers = np.random.default_rng(values).normal(size=(2, 9000 + values))
        return pa.table({"day": pa.repeat(D1 + timedelta(number), 9000 + values), "x": numbers[0], "y": numbers[1]})

    def parts_only(situation):
        return Choice(0, 0, 0, [each.id for each in situation.options if each.part_of])

    play.contract(columns=None, anomalies={"min_history": 8}, budget="1h")
    for number in range(8):
        play.send(day(number, number))
    scheduler = partial(scheduler_for, controller=parts_only)
    monkeypatch.setattr("wap.api.project.EXTENSIONS", replace(EXTENSIONS, scheduler=scheduler))
    fresh, old = (play.send(rows)["partitions"][0] for rows in (day(8, 8), day(9, 2)))
    assert fresh["published"] and not old["published"]
    assert [c["evidence"]["metric"] for c in old["checks"] if c["status"] == "fail"] == ["stale"]


def test_appends_to_rows_that_were_overridden_keep_their_signal(embedded):
    table = hurried(embedded, mode="append")
    embedded.send(orders({D1: [2]}, amount=500))
    table.settle()
    table.override(table.incidents()[0].batch, partition={"day": D1}, by="owner", reason="a large order")
    for id_ in (3, 4):
        embedded.send(orders({D1: [id_]}))
        table.settle()
    assert (embedded.ids(), list(embedded.signals()), table.incidents()) == ({D1: [1, 2, 3, 4]}, [str(D1)], [])
