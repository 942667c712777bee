"""Feedback on incidents moves sensitivity, ranking and autonomy, and shows in the scorecard."""

from datetime import timedelta

import pyarrow as pa
import pytest

from tests.playground import D1, D2, D3, orders

IDS = list(range(1, 41))


def test_false_alarms_loosen_just_that_metric_and_true_ones_take_it_back(embedded):
    embedded.contract(anomalies=True, columns=None)

    def days(sizes, start=0):
        rows = [(D1 + timedelta(start + n), i) for n, size in enumerate(sizes) for i in range(size)]
        return pa.table({"day": [day for day, _ in rows], "id": range(start * 1000, start * 1000 + len(rows))})

    embedded.send(days([200 + n % 5 for n in range(35)]))
    table = embedded.table()

    def is_held(size, attempt):
        return bool(table.audit(table.write(days([size], 35), batch_id=f"{size}-{attempt}")).held)

    size = next(size for size in range(180, 100, -6) if is_held(size, 1))
    table.feedback(1, by="owner", true_alarm=False)
    assert (is_held(size, 2), is_held(100, 2)) == (False, True)

    table.feedback(1, by="owner", true_alarm=True)
    assert is_held(size, 3)


def test_corrections_move_the_ranking_and_show_in_the_calibration(embedded):
    embedded.contract(key=["id"])
    table, firsts = embedded.table(), []
    for number in range(6):
        batch = embedded.send(orders({D1 + timedelta(number): IDS * 2}))["batch"]
        (incident,) = table.incidents()
        firsts.append(incident.causes[0].kind)
        assert (
            embedded.wap(
                "feedback", "orders", incident.id, "--by", "owner", "--cause", "upstream", "--true-alarm"
            ).status
            == 0
        )
        table.discard(batch, by="owner", reason="sent twice")

    assert (firsts[:2], firsts[-1]) == (["duplicates"] * 2, "upstream")
    assert "in 5 of 5 like incidents" in incident.causes[0].evidence
    assert [each.id for each in table.explain(6)[0].similar] == [3, 4, 5]
    card = embedded.wap("scorecard", "orders").json[0]
    assert (card["incidents"], card["false_alarms"], card["calibration"][-1]["right"]) == (6, 0, 0)
    assert card["calibration_error"] > 0.2 and None not in (card["seconds_to_detect"], card["seconds_to_recover"])


def test_a_repair_reported_as_undone_costs_its_playbook_its_autonomy(embedded):
    embedded.contract(key=["id"])
    embedded.file("conf/policy.yml", "tiers: {silver: {default: execute}}\nautonomy: {after: 0, confidence: 0.5}")
    assert embedded.send(orders({D1: IDS * 2}))["partitions"][0]["published"]
    embedded.table().feedback(1, by="owner", repair="undone")

    assert not embedded.send(orders({D2: IDS * 2}))["partitions"][0]["published"]


def test_readiness_rises_with_what_a_table_has(embedded):
    bare = embedded.table().scorecard()
    embedded.contract(key=["id"], owner="sales", consumers=["finance"])
    embedded.wap("run", "orders", embedded.csv(orders({D3: IDS})))

    assert (bare.readiness, embedded.table().scorecard().readiness) == (0.1, 0.5)
    assert "it lacks a schedule" in embedded.wap("scorecard", as_json=False).out


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ([], "Say what you found"),
        (["--cause", "nuls"], "Did you mean nulls"),
        (["--repair", "kept"], "no repair in force"),
    ],
)
def test_wrong_feedback_is_refused(embedded, options, says):
    embedded.contract(key=["id"])
    embedded.send(orders({D1: [1, 1]}))
    result = embedded.wap("feedback", "orders", 1, "--by", "owner", *options)

    assert (result.status, says in result.err) == (2, True)
