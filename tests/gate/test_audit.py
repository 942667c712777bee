from decimal import Decimal

import pyarrow as pa
import pytest

import wap
from tests.playground import D1, D2, D3, checks_of, orders


def statuses(report, check):
    return [checks_of(partition)[check]["status"] for partition in report["partitions"]]


def test_an_audit_opens_one_incident_for_each_held_partition_and_publishes_nothing(embedded):
    embedded.contract(key=["id"])
    batch = embedded.table().write(orders({D1: [1, 1], D2: [2], D3: [None]}))

    for _ in range(2):
        assert embedded.wap("audit", "orders", batch).status == 1

    found = embedded.wap("incidents", "orders").json
    assert [(i["id"], i["batch"], i["key"]["day"], i["causes"][0]["kind"]) for i in found] == [
        (1, batch, "2024-03-01", "duplicates"),
        (2, batch, "2024-03-03", "nulls"),
    ]
    assert (embedded.published(), embedded.signals()) == ([], {})


def test_a_key_is_unique_within_a_partition_and_counts_every_copy(play):
    play.contract(key=["id", "zip"])
    report = play.send(orders({D1: [1, 2], D2: [1, 2, 2, 2]}))
    assert [checks_of(partition)["key"]["unexpected"] for partition in report["partitions"]] == [0, 3]


def test_a_new_column_is_added_with_a_warning_and_a_lost_or_retyped_one_fails(play):
    play.send(orders({D1: [1]}))
    with_note = orders({D2: [2]}).append_column("Note", [["fragile"]])
    assert statuses(play.send(with_note), "schema") == ["warn"]

    lost = play.send(orders({D3: [3]}))
    retyped = play.send(orders({D3: [3]}).append_column("note", [[7]]))

    assert checks_of(lost["partitions"][0])["schema"]["message"] == "Note is in the table, but not in the batch"
    assert "a bigint in the batch, but a string" in checks_of(retyped["partitions"][0])["schema"]["message"]
    assert {row["id"]: row["Note"] for row in play.published()} == {1: None, 2: "fragile"}
    with pytest.raises(wap.UsageError, match="another type"):
        play.table().override(retyped["batch"], partition={"day": D3}, by="on-call", reason="try")


def test_new_columns_can_be_made_to_fail(embedded):
    embedded.contract(new_columns="fail")
    embedded.send(orders({D1: [1]}))
    assert statuses(embedded.send(orders({D2: [2]}).append_column("note", [["x"]])), "schema") == ["fail"]


def test_a_first_batch_must_have_the_contracts_columns_in_types_that_lose_nothing(embedded):
    numeric_zip = orders({D1: [1]}).set_column(2, "zip", [[501]])
    for rows in (orders({D1: [1]}).drop_columns("zip"), numeric_zip):
        assert statuses(embedded.send(rows), "schema") == ["fail"]


def test_a_rule_can_tolerate_a_share_or_only_warn(play):
    rules = {"most": {"check": "id > 1", "mostly": 0.75}, "soft": {"check": "id > 2", "on_fail": "warn"}}
    play.contract(rules=rules)

    report = play.send(orders({D1: [1, 2, 3, 4], D2: [1, 3, 4], D3: [3]}))

    assert statuses(report, "most") == ["pass", "fail", "pass"]
    assert [p["verdict"] for p in report["partitions"]] == ["warn", "fail", "pass"]
    assert play.ids() == {D1: [1, 2, 3, 4], D3: [3]}
    first_day = ("rows", "orders", report["batch"], "--partition", "day=2024-03-01")
    assert [row["checks"] for row in play.wap(*first_day).json] == [["soft"], ["soft"]]
    assert [row["checks"] for row in play.wap(*first_day, "--tolerated").json] == [["most", "soft"], ["soft"]]


def test_quarantine_keeps_failing_rows_back_and_the_other_checks_judge_the_rest(play):
    play.contract(key=["id"], rules={"known": {"check": "id > 0", "on_fail": "quarantine"}})

    report = play.send(orders({D1: [None, *range(1, 20)], D2: [0, *range(1, 19)], D3: [1]}))

    assert [(p["verdict"], p["rows"], p.get("quarantined")) for p in report["partitions"]] == [
        ("warn", 20, 1),
        ("fail", 19, 1),
        ("pass", 1, None),
    ]
    assert play.ids() == {D1: list(range(1, 20)), D3: [1]}
    assert play.signals()["2024-03-01"]["rows"] == 19
    assert [row["row"]["id"] for row in play.wap("rows", "orders", report["batch"]).json] == [None, 0]


def test_quarantining_every_row_holds_the_partition(embedded):
    embedded.contract(rules={"known": {"check": "id > 0", "on_fail": "quarantine", "mostly": 0}})
    embedded.send(orders({D1: [1]}))
    assert statuses(embedded.send(orders({D1: [0]})), "row_count") == ["fail"]
    assert embedded.ids() == {D1: [1]}


def test_a_new_quarantine_rule_takes_effect_when_the_same_file_is_sent_again(embedded):
    source = embedded.csv(orders({D1: range(30)}))
    embedded.wap("run", "orders", source)
    embedded.contract(rules={"known": {"check": "id > 0", "on_fail": "quarantine"}})
    embedded.wap("run", "orders", source)
    embedded.wap("run", "orders", source)
    assert (embedded.ids(), embedded.version()) == ({D1: list(range(1, 30))}, 1)


def test_references_look_only_at_signalled_rows_and_let_null_pass(play):
    play.contract("customers", columns=None, partition_by=["zip"], rules={"known": "zip <> 'bad'"})
    play.contract(references={"id": "customers.number", "id, zip": ["customers.number", "customers.zip"]})
    early = play.send(orders({D1: [1]}))
    assert "customers has nothing published" in checks_of(early["partitions"][0])["references"]["message"]
    play.send(pa.table({"number": [1, 2, 3], "zip": ["10001", "other", "bad"]}), "customers")

    report = play.send(orders({D1: [1, None], D2: [2], D3: [3]}))

    found = [[c["unexpected"] for c in p["checks"] if c["check"] == "references"] for p in report["partitions"]]
    assert found == [[0, 0], [0, 1], [1, 1]]
    assert [row["row"]["id"] for row in play.wap("rows", "orders", report["batch"]).json] == [2, 3]
    assert play.table().audit(early["batch"]).passed


def test_a_table_can_refer_to_itself_within_a_partition(play):
    play.contract(references={"parent": {"to": "orders.id", "on_fail": "warn"}})
    rows = orders({D1: [1, 2], D2: [3]}).append_column("parent", [[None, 1, 1]])
    assert statuses(play.send(rows), "references") == ["pass", "warn"]


def test_with_no_partition_columns_the_table_is_one_partition(play):
    play.contract(partition_by=None, key=["id"])
    play.send(orders({D1: [1], D2: [2]}))
    held = play.send(orders({D1: [3], D2: [3]}))
    assert [(p["key"], p["verdict"]) for p in held["partitions"]] == [({}, "fail")]
    play.table().override(held["batch"], by="on-call", reason="known")
    assert play.ids() == {D1: [3], D2: [3]}


def test_check_reports_and_stores_nothing(play):
    play.contract(rules={"positive": "amount > 0"}, anomalies=True)
    before = sorted(play.root.rglob("*"))

    good, bad = (play.table().check(play.native(orders({D1: [1]}, amount))) for amount in (5, -5))

    assert (good.passed, bad.passed) == (True, False)
    assert "amount='-5.00'" in str(bad)
    assert sorted(play.root.rglob("*")) == before


def test_sensitive_values_appear_in_no_report_log_or_ledger_row(play):
    secret = "8675309"
    rules = {"short": "length(zip) < 3", "raises": "CAST(concat(zip, 'x') AS INT) > 0"}
    play.contract(rules=rules, sensitive=["ZIP", "amount"], anomalies=True)
    source = play.csv([f"2024-03-01,1,{secret},{secret}", f"2024-03-02,1,{secret},{secret}.001"])

    run = play.wap("run", "orders", source, "--log-format", "json")
    batch = run.json["batch"]
    others = [("audit", "orders", batch), ("rows", "orders", batch), ("incidents", "orders")]
    results = [run, *(play.wap(*call, as_json=as_json) for call in others for as_json in (True, False))]

    assert run.verdicts == ["fail", "fail"]
    assert [line for r in results for line in (r.out + r.err).splitlines() if secret in line] == []
    assert secret.encode() not in (play.root / "warehouse/_wap/ledger.db").read_bytes()
    assert secret in play.wap("rows", "orders", batch, "--reveal").out


def test_a_sensitive_column_stays_hidden_when_the_source_renames_it(embedded):
    embedded.contract(columns={"id": "bigint"}, sensitive=["email"], rules={"never": "id < 0"})
    report = embedded.send(pa.table({"day": [D1], "id": [1], "e_mail": ["someone@example.com"]}))
    assert "someone" not in str(report)


def test_sql_that_the_embedded_engine_cannot_vouch_for_is_refused_before_anything_is_staged(embedded):
    embedded.contract(rules={"sounds": "soundex(zip) <> ''"})
    with pytest.raises(wap.UsageError, match=r"(?i)soundex.*--engine spark"):
        embedded.table().run(orders({D1: [1]}, amount=Decimal(1)))
    assert embedded.staged_batches() == []


def test_whole_number_keys_are_told_apart_at_any_distance_and_sign(play):
    play.contract(key=["id"])
    distinct = [*range(-130, 130), 2**63 - 1, -(2**63), 2**32, 2**32 + 64]
    report = play.send(orders({D1: distinct, D2: [*distinct, -1], D3: [*distinct, 63, 63, -(2**63)]}))
    assert [checks_of(partition)["key"]["unexpected"] for partition in report["partitions"]] == [0, 2, 5]


def test_a_wide_table_gets_every_columns_answers(play):
    names = [f"c{number}" for number in range(60)]
    play.contract(columns=None, rules={"across": "c59 < c0", **{name: f"{name} < 58" for name in names}})
    (partition,) = play.send(pa.table({"day": [D1], **{name: [n] for n, name in enumerate(names)}}))["partitions"]
    assert [check["check"] for check in partition["checks"] if check["status"] != "pass"] == ["across", "c58", "c59"]
    assert len(play.profiles()[0]["columns"]) == 60


@pytest.mark.parametrize("partition_by", [["day"], []])
def test_values_that_only_hash_alike_are_not_repeats(play, partition_by):
    # Spark's hash passes over a null, and so is the same for the two rows of 1 March.
    play.suite(("expect_compound_columns_to_be_unique", {"column_list": ["a", "b"]}))
    play.contract(columns=None, partition_by=partition_by, suites=["orders"])
    rows = {"day": [D1, D1, D2, D2, D2, None], "a": ["x", None, "y", "y", "z", "z"], "b": [None, "x", *"kkkk"]}
    found = [
        checks_of(each)["expect_compound_columns_to_be_unique"] for each in play.send(pa.table(rows))["partitions"]
    ]
    assert sorted(each["unexpected"] for each in found) == ([0, 0, 2] if partition_by else [4])
