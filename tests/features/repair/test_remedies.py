"""Remedies for failed checks and changed schemas, and what holds a remedy back."""

import json
import math

import pyarrow as pa

from tests.core.profile.series import changed, day, key
from tests.features.diagnosis.shop import Inquest, sales, with_history
from tests.playground import D1, D2, orders
from wap.core.model.incident import Cause
from wap.features.diagnosis import diagnose
from wap.features.recipes.apply import removed_rows
from wap.recipe import Deduplicate

DAYS = 12


def amounts(*values):
    return pa.table({"day": [D1] * len(values), "amount": pa.array(values, pa.float64())})


def test_a_quarantine_takes_exactly_the_nan_row(embedded):
    embedded.contract(columns={"amount": "double"}, rules={"cap": "amount <= 10"})
    inquest = Inquest(embedded, amounts(2, math.nan, 7))
    (cause, (remedy,)), (own,) = inquest.only, inquest.causes
    assert (cause.kind, remedy.recipe.to_json()) == (
        "rule_violation",
        [{"op": "quarantine", "check": "cap", "column": "amount"}],
    )
    assert (remedy.removed, remedy.objection, inquest.rows_after(own)["amount"].to_pylist()) == (1, None, [2, 7])
    assert str(inquest.rows_after(own, removed_rows)["amount"].to_pylist()) == "[nan]"


def test_a_bulk_of_rows_is_not_quarantined_to_pass(embedded):
    embedded.contract(columns=None, rules={"cap": "amount <= 10"})
    _, (remedy,) = Inquest(embedded, amounts(*range(20))).only
    assert (remedy.passes, "9 of 20 rows" in remedy.objection) == (True, True)


def test_copies_go_before_conflicts_are_quarantined(embedded):
    embedded.contract(key=["id"])
    rows = pa.concat_tables([orders({D1: [*range(60), *range(20)]}), orders({D1: [59]}, amount=6)])
    _, (both, *others) = Inquest(embedded, rows).only
    assert ([each.op for each in both.recipe], both.removed, both.objection) == (
        ["deduplicate", "quarantine"],
        22,
        None,
    )
    assert all(each.objection for each in others)


def test_a_trial_runs_in_the_mode_of_its_batch(embedded):
    embedded.contract(key=["id"])
    embedded.send(orders({D1: [1]}))
    for mode, passes in (("append", False), ("merge", True)):
        _, found = Inquest(embedded, orders({D1: [1, 2, 2]}), mode=mode).only
        assert [each.passes for each in found if str(each.recipe) == "keep one of equal rows"] == [passes]


def test_real_repeats_stay_unless_all_was_sent_twice(embedded):
    def with_repeats(number):
        return pa.concat_tables([sales(number), sales(number)[: 2 * (number % 4 == 0)]])

    with_history(embedded, with_repeats, DAYS)
    parts = [with_repeats(DAYS), with_repeats(DAYS), sales(DAYS + 1), sales(DAYS + 1)[:90]]
    inquest = Inquest(embedded, pa.concat_tables(parts))
    (twice,), (some,) = inquest.remedies.values()
    assert (twice.objection, len(inquest.rows_after(key(DAYS)))) == (None, len(with_repeats(DAYS)))
    assert (some.passes, "real rows that are equal" in some.objection) == (True, True)


def test_a_fault_comes_before_the_rule_that_it_breaks_and_hides_sensitive_values(embedded):
    with_history(embedded, days=DAYS, sensitive=["amount", "city"], rules={"cap": "amount < 500"})
    wrong = [
        ("amount", lambda x: x * 1000),
        ("amount", lambda _: 987654),
        ("city", str.upper),
        ("city", lambda _: "Hull"),
    ]
    inquest = Inquest(embedded, pa.concat_tables(changed(sales(DAYS + n), *each) for n, each in enumerate(wrong)))
    assert [cause.kind for cause in inquest.causes[key(DAYS)]] == ["unit_change", "rule_violation"]
    assert (len(inquest.causes), inquest.rows_after(key(DAYS))) == (4, sales(DAYS))
    remedies = [each for some in inquest.remedies.values() for each in some]
    parts = [each for some in inquest.causes.values() for each in some]
    parts += [part for each in remedies for part in (each.recipe, each.cause, *each.examples)]
    told = json.dumps([*(part.to_json() for part in parts), *(each.objection for each in remedies)])
    figure = f"{sales(DAYS)['amount'][0].as_py():.2f}"
    assert [
        word for word in ("987654", "987,654", "leeds", "hull", f'"amount": {figure}') if word in told.lower()
    ] == []


def test_renamed_columns_are_told_by_their_values(embedded):
    with_history(embedded, days=4)
    inquest = Inquest(embedded, sales(4).rename_columns({"city": "c2", "region": "c1"}))
    cause, (remedy,) = inquest.only
    assert (cause.kind, remedy.objection, inquest.rows_after(key(4))) == ("renamed_column", None, sales(4))
    unlike = changed(sales(5), "city", lambda _: "2024").rename_columns({"city": "cities"})
    assert all(each.objection for each in Inquest(embedded, unlike).only[1])


def test_a_number_that_came_as_text_is_cast(embedded):
    embedded.contract(columns=None)
    embedded.send(pa.table({"day": [D2], "amount": [1.5]}))
    inquest = Inquest(embedded, pa.table({"day": [D1], "amount": ["2.5"]}))
    assert (inquest.only[1][0].objection, inquest.rows_after(*inquest.causes)) == (None, amounts(2.5))


def test_rejected_rows_are_read_only_where_one_reading_fits(embedded):
    embedded.contract(columns={"day": "date", "amount": "bigint"})
    sent = [
        ["1,200", "3,000"],
        ["7", "n/a"],
        ["3,000", "4,000"],
        ["1,200", "1,300", "1,400", "1,5"],
        ["12 oz", "16 oz"],
    ]
    lines = [f'{day(number)},1,a,"{text}"' for number, texts in enumerate(sent) for text in texts]
    inquest = Inquest(embedded, embedded.csv(lines))
    casts = [
        next(each for each in some if each.recipe.operations[0].op == "cast") for some in inquest.remedies.values()
    ]
    assert [each.objection is None for each in casts] == [True, True, False, False, False]
    assert (casts[2].passes, casts[4].passes) == (True, True)
    assert inquest.rows_after(key(0))["amount"].to_pylist() == [1200, 3000]


def test_imputed_rows_are_marked_and_later_batches_need_no_mark(embedded):
    embedded.contract(columns=None, new_columns="fail", rules={"paid": "amount > 0"}, impute={"amount": "median"})
    embedded.send(amounts(1))
    _, (quarantine, impute) = Inquest(embedded, amounts(None, *range(1, 40))).only
    assert (quarantine.removed, impute.objection) == (1, None)
    assert impute.examples[0].after == {"amount": 20, "wap_imputed": "amount"}
    for rows in (amounts(2).append_column("wap_imputed", [["amount"]]), amounts(3)):
        assert embedded.send(rows)["partitions"][0]["verdict"] == "pass"
    assert embedded.published() == [{"day": D1, "amount": 3, "wap_imputed": None}]


def test_a_broken_diagnosis_leaves_the_audit_and_its_incident(embedded, monkeypatch, caplog):
    monkeypatch.setattr(diagnose, "suspicions_of", lambda _: int("secret"))
    embedded.contract(key=["id"])
    assert [each["published"] for each in embedded.send(orders({D1: [1, 1], D2: [1]}))["partitions"]] == [False, True]
    assert [(cause.kind, cause.confidence) for cause in embedded.table().incidents()[0].causes] == [
        ("duplicates", None)
    ]
    assert ("ValueError" in caplog.text, "secret" in caplog.text) == (True, False)


def test_an_audit_that_passes_samples_nothing_more(embedded, monkeypatch):
    calls = []
    monkeypatch.setattr(diagnose, "_CaseBuilder", lambda *_: calls.append(1))
    embedded.send(orders({D1: [1]}))
    assert calls == []


def test_causes_that_were_stored_without_a_confidence_load(embedded):
    embedded.contract(key=["id"])
    embedded.send(orders({D1: [1, 1]}))
    embedded.ledger("""UPDATE incidents SET causes = '[{"kind": "nulls", "column": "id", "evidence": "old"}]'""")
    assert embedded.table().incidents()[0].causes == (Cause("nulls", "id", "old"),)


def test_a_large_partition_is_diagnosed_from_a_sample(play):
    def large(number):
        return pa.table({"day": pa.repeat(day(number), 9000), "n": range(number, 9000 + number)})

    play.contract(columns=None, rules={"small": "n < 20000"})
    play.table().run(pa.concat_tables(map(large, range(2))))
    play.table().audit(play.table().write(changed(large(2), "n", lambda n: n * 3600)))
    assert play.table().incidents()[0].causes[0].evidence.startswith("n came 3,600 times too large")


def test_a_recipe_that_cannot_run_is_an_objection_and_no_failure(embedded, monkeypatch):
    monkeypatch.setattr(Deduplicate, "apply", lambda _, draft: draft.select({"id": "no_such_column"}))
    embedded.contract(key=["id"])
    _, found = Inquest(embedded, orders({D1: [*range(50), 0]})).only
    assert [(each.recipe.operations[0].op, each.passes) for each in found] == [
        ("quarantine", True),
        ("deduplicate", False),
    ]


def test_rows_with_nested_values_are_deduplicated(embedded):
    embedded.contract(columns=None, key=["id"])
    maps = pa.array([[("a", 1)]] * 2, pa.map_(pa.string(), pa.int64()))
    _, found = Inquest(embedded, pa.table({"day": [D1] * 2, "id": [1, 1], "m": maps, "s": [{"x": [1]}] * 2})).only
    assert (str(found[0].recipe), found[0].objection) == ("keep one of equal rows", None)


def test_a_stray_value_among_zeros_is_not_rescaled(embedded):
    def rainy(number, drop=0.1):
        rows = sales(number)
        return rows.append_column("rain", pa.array([drop * (n % 40 == 0) for n in range(len(rows))]))

    with_history(embedded, rainy, DAYS, rules={"cap": "rain < 500"})
    cause, found = Inquest(embedded, rainy(DAYS, 1000.0)).only
    assert cause.kind != "unit_change"
    assert {each.recipe.operations[0].op for each in found} == {"quarantine"}
