"""A contract's recipe runs on every batch, and what its steps do is watched."""

import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.playground import D1, checks_of

OUNCES = {"op": "cast", "column": "amount", "type": "decimal(10,2)", "without": ["oz"]}
NEGATIVE = {"op": "quarantine", "where": "amount < 0"}


def standing(play, *steps, **contract):
    play.contract(recipe="orders", **contract)
    play.file("recipes/orders.json", json.dumps(steps))


def day_of(play, day, negative=0, with_unit=0, rows=200):
    amounts = ["-1"] * negative + ["2 oz"] * with_unit + ["3"] * (rows - negative - with_unit)
    return play.csv([f"2024-03-{day:02},{id_},10001,{amount}" for id_, amount in enumerate(amounts)])


def unusual(result):
    (partition,) = result.json["partitions"]
    return [(c["status"], c["message"]) for c in partition["checks"] if c["check"] == "recipe" and "evidence" in c]


def test_the_steps_run_before_the_audit_and_the_raw_rows_stay(play):
    standing(play, OUNCES, {"op": "deduplicate"}, NEGATIVE, rules={"positive": "amount > 0"})
    sent = pa.table({"day": [D1] * 4, "id": [1, 2, 2, 3], "zip": ["1"] * 4, "amount": ["1 oz", "2", "2", "-3"]})
    report = play.send(sent)
    assert checks_of(report["partitions"][0])["recipe"]["message"] == "the recipe made 1 change, and took out 2 rows"
    assert sorted((row["id"], row["amount"]) for row in play.published()) == [(1, Decimal(1)), (2, Decimal(2))]
    raw = play.staged_batches()[0] / "_raw"
    assert [len(DeltaTable(folder).to_pyarrow_table(engine="datafusion")) for folder in (raw, raw / "_rejected")] == [
        3,
        1,
    ]
    assert [(each["checks"], each["row"]["id"]) for each in play.wap("rows", "orders", report["batch"]).json] == [
        (["recipe"], 3)
    ]
    cast, copies, negative = (step["runs"][0] for step in play.wap("recipe", "orders").json["steps"])
    assert (cast["before"]["missing"], cast["after"]["missing"], cast["after"]["mean"]) == (1, 0, 0.5)
    assert (copies["removed"], negative["removed"], negative["after"]["least"]) == (1, 1, None)


def test_a_step_that_does_far_more_holds_until_a_person_accepts_it_and_far_less_warns(embedded):
    standing(embedded, OUNCES, NEGATIVE)
    for day, negative in ((1, 4), (2, 6)):
        assert unusual(embedded.wap("run", "orders", day_of(embedded, day, negative, 60))) == []
    assert unusual(embedded.wap("run", "orders", day_of(embedded, 3, 5, 0))) == [
        ("warn", "cast on amount touched 0 of 200 rows (0.0%), below its usual 30.0%")
    ]
    assert [status for status, _ in unusual(embedded.wap("run", "orders", day_of(embedded, 4, 5, 190)))] == ["warn"]
    for day, options, status in ((5, ["--one-off"], 1), (6, [], 1), (7, None, 0)):
        sent = embedded.wap("run", "orders", day_of(embedded, day, 80, 60))
        assert sent.status == status
        if options is not None:
            assert "far above its usual 2.5%" in unusual(sent)[0][1]
            decision = ("--partition", f"day=2024-03-0{day}", "--by", "owner", "--reason", "refunds", *options)
            assert embedded.wap("override", "orders", sent.json["batch"], *decision).status == 0
    assert "40.0%" in embedded.wap("recipe", "orders", as_json=False).out


@pytest.mark.parametrize(("notes", "status"), [({}, 1), ({"changes": {"rows": 40, "of": 100}}, 0)])
def test_with_no_history_a_step_is_judged_by_its_notes(embedded, notes, status):
    standing(embedded, NEGATIVE | notes)
    assert embedded.wap("run", "orders", day_of(embedded, 1, 80)).status == status
    assert bool(embedded.table().check(day_of(embedded, 1, 200)).held)


def test_a_repair_of_something_else_does_not_lift_the_hold_on_a_step(embedded):
    standing(embedded, NEGATIVE, rules={"not_last": "id <> 199"})
    embedded.wap("run", "orders", day_of(embedded, 1, 80))
    assert embedded.wap("repair", "orders", "--by", "owner").status == 1 and embedded.published() == []


def test_a_partition_that_the_recipe_empties_is_held_and_does_not_vanish(embedded):
    standing(embedded, NEGATIVE)
    sent = embedded.wap("run", "orders", embedded.csv(["2024-03-01,1,1,-1", "2024-03-02,2,1,1"]))
    assert sent.verdicts == ["fail", "pass"] and list(embedded.ids()) == [date(2024, 3, 2)]


def test_a_recipe_that_cannot_run_holds_the_rows_until_it_is_mended(embedded):
    standing(embedded, {"op": "normalise", "column": "zap", "trim": True})
    path = embedded.csv(["2024-03-01,1, 1 ,1"])
    failed = embedded.wap("run", "orders", path).checks["recipe"]
    assert failed["status"] == "error" and "zap" in failed["message"] and embedded.published() == []
    standing(embedded, {"op": "normalise", "column": "zip", "case": "upper"})
    assert embedded.wap("run", "orders", path).status == 0 and embedded.wap("incidents", "orders").json == []


@pytest.mark.parametrize(
    ("text", "message"), [(None, "wap clean orders"), ("[", "not JSON"), ("{}", "a list"), ('[{"op": "x"}]', '"op"')]
)
def test_a_broken_recipe_is_refused_before_anything_is_staged(embedded, text, message):
    embedded.contract(recipe="orders")
    if text:
        embedded.file("recipes/orders.json", text)
    for call in (("validate", "orders"), ("write", "orders", day_of(embedded, 1))):
        refused = embedded.wap(*call)
        assert refused.status == 2 and message in refused.err and "orders.json" in refused.err
    assert embedded.staged_batches() == []


def test_the_values_of_a_sensitive_column_are_not_recorded(embedded):
    standing(embedded, {"op": "rescale", "column": "id", "multiply": 7}, sensitive=["id"])
    embedded.wap("run", "orders", embedded.csv(["2024-03-01,1111111,1,1"]))
    ((stored,),) = embedded.ledger("SELECT steps FROM cleanings")
    assert "1111111" not in stored and "7777777" not in stored and embedded.ids() == {D1: [7777777]}


def test_updates_are_proposed_for_what_has_moved_and_not_for_strays(embedded):
    rules = {"zips": "zip IN ('a', 'b')", "low": "amount >= 50", "high": "amount <= 60 AND id < 100"}
    embedded.contract(rules=rules)
    zips, amounts = ["a", "b", "c", "c"] * 25, [10 + n % 10 for n in range(99)] + [9000]
    embedded.wap(
        "write", "orders", embedded.csv([f"2024-03-01,{n},{zips[n] if n else 'x'},{amounts[n]}" for n in range(100)])
    )
    found = embedded.wap("suggest", "orders", "--update").json["updates"]
    assert [(u["column"], u["assertion"], u["still_outside"]) for u in found] == [
        ("zip", "values", pytest.approx(0.01)),
        ("amount", "least", 0),
    ]
    assert found[0]["proposed"] == ["c"] and 5 < found[1]["proposed"] <= 10


def test_a_limit_that_the_contract_has_widened_changes_no_value(embedded):
    found = {"op": "limit", "column": "amount", "most": 2, "to": "nearest", "changes": {"rows": 1, "of": 50}}
    standing(embedded, found, rules={"small": "amount <= 5"})
    sent = embedded.wap("run", "orders", embedded.csv([f"2024-03-01,{n},1,{1 if n else 4}" for n in range(50)]))
    assert sent.status == 1 and "no longer has" in unusual(sent)[0][1]
    assert embedded.wap("repair", "orders", "--by", "owner").status == 0
    assert max(row["amount"] for row in embedded.published()) == 4


def test_an_append_that_is_sent_again_under_another_recipe_says_how_to_redo_it(embedded):
    path, batches = embedded.csv(["2024-03-01,1,1,10"]), []
    for factor in (2, 3):
        standing(embedded, {"op": "rescale", "column": "amount", "multiply": factor}, mode="append")
        batches.append(embedded.wap("run", "orders", path))
    assert f"roll batch {batches[0].json['batch']} back" in batches[1].checks["resent_rows"]["message"]
    assert [row["amount"] for row in embedded.published()] == [20]
    assert embedded.wap("rollback", "orders", "--batch", batches[0].json["batch"]).status == 0
    assert embedded.wap("run", "orders", path).verdicts == ["pass"]
    assert [row["amount"] for row in embedded.published()] == [30]


def test_a_recipe_with_values_of_a_column_that_has_become_sensitive_is_refused(embedded):
    standing(embedded, {"op": "normalise", "column": "zip", "spellings": {"secret": "x"}}, sensitive=["zip"])
    for command in ("validate", "recipe"):
        refused = embedded.wap(command, "orders")
        assert refused.status == 2 and "zip is sensitive" in refused.err and "secret" not in refused.out + refused.err
