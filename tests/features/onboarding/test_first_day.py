"""Adoption, shadow audits and backtests, on tables that something else wrote."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.core.profile.series import day, days_of, without_amounts
from tests.playground import D1, D2, D3, Playground, checks_of, orders
from wap.adapters.ledger.signals import Signals
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.features.onboarding import adopt

MONTH = days_of([500 + number % 9 for number in range(30)])


def outside(play, rows, **options):
    write_deltalake(play.location(), rows, **{"mode": "append", "partition_by": ["day"], **options})


def failed(result):
    return [partition["key"]["day"] for partition in result.json["partitions"] if partition["verdict"] == "fail"]


def files_of(play):
    return {path: path.stat().st_mtime_ns for path in play.location().rglob("*")}


def test_adoption_signals_each_partition_as_it_stands_and_gives_it_a_history(play):
    play.contract(columns=None, anomalies=True, rules={"cheap": "amount IS NULL OR amount < 1000"})
    outside(play, MONTH)
    before = files_of(play)

    result = play.wap("adopt", "orders")

    assert (result.status, files_of(play)) == (0, before)
    assert [(p["published"], p["adopted"]) for p in result.json["partitions"]] == [(True, True)] * 30
    assert [(s["rows"], s["adopted"]) for s in play.signals().values()] == [(500 + n % 9, True) for n in range(30)]
    report = play.send(pa.concat_tables([days_of([505], start=3), days_of([100, 500], start=30)]))
    assert [partition["verdict"] for partition in report["partitions"]] == ["pass", "fail", "pass"]
    assert len(play.published()) == len(MONTH) + 2 + 500
    assert not play.signals()[str(day(3))]["adopted"]


def test_an_adopted_partition_has_the_profile_of_the_same_rows_sent(play, tmp_path_factory):
    rows, sent = days_of([50, 9000]), Playground(tmp_path_factory.mktemp("sent"))
    rows = rows.append_column("code", pa.array([f"c{number % 70}" for number in range(len(rows))]))
    for each in (play, sent):
        each.contract(columns=None)
    outside(play, rows)
    play.table().adopt()
    sent.send(rows)
    assert play.profiles() == sent.profiles()


def test_adopting_again_takes_only_what_has_lost_its_signal(embedded):
    outside(embedded, orders({D1: [1], D2: [2]}))
    first = embedded.table().adopt().batch
    assert embedded.table().adopt().batch is None
    outside(embedded, orders({D2: [3]}))
    assert list(embedded.signals()) == [str(D1)]

    second = embedded.table().adopt().batch

    assert [(s["batch"], s["rows"]) for s in embedded.signals().values()] == [(first, 1), (second, 2)]


def test_a_write_during_an_adoption_is_not_vouched_for(embedded, monkeypatch):
    def racing(*arguments):
        outside(embedded, orders({D2: [3]}))
        embedded.table().signals()
        return profiles_of(*arguments)

    outside(embedded, orders({D1: [1], D2: [2]}))
    profiles_of = adopt.profiles_of
    monkeypatch.setattr(adopt, "profiles_of", racing)
    embedded.table().adopt()
    assert list(embedded.signals()) == [str(D1)]


@pytest.mark.parametrize(
    ("written", "contract", "words"),
    [
        (None, {}, "There is no table"),
        ({"partition_by": None}, {}, "wap shadow orders"),
        ({}, {"columns": {"id": "string"}}, "id is a bigint in the table, but a string in the contract"),
    ],
)
def test_a_table_that_cannot_be_taken_over_is_refused(embedded, written, contract, words):
    embedded.contract(**contract)
    if written is not None:
        outside(embedded, orders({D1: [1]}), **written)
    result = embedded.wap("adopt", "orders")
    assert (result.status, words in result.err, embedded.signals()) == (2, True, {})


@pytest.mark.parametrize("layout", [["day"], None], ids=["partitioned", "flat"])
def test_a_shadow_audit_judges_what_is_new_and_holds_nothing(play, layout):
    play.contract(columns=None, anomalies=True, rules={"positive": "amount IS NULL OR amount > 0"})
    outside(play, MONTH, partition_by=layout)
    assert play.wap("shadow", "orders").verdicts == ["pass"] * 30
    negative = days_of([500], start=32)
    negative = negative.set_column(
        1, "amount", pc.if_else(pc.equal(negative["amount"], negative["amount"][0]), -1.0, negative["amount"])
    )
    outside(play, pa.concat_tables([days_of([500, 100], start=30), negative]), partition_by=layout)
    before = files_of(play)

    result = play.wap("shadow", "orders")

    assert (result.status, result.verdicts) == (0, ["pass", "fail", "fail"])
    assert checks_of(result.json["partitions"][2])["positive"]["sample"][0]["row"] == {
        "day": str(day(32)),
        "amount": -1,
    }
    assert (files_of(play), play.signals(), play.table().incidents()) == (before, {}, [])
    assert play.wap("shadow", "orders").json["partitions"] == []
    outside(play, days_of([400], start=31), partition_by=layout)
    assert [(p["rows"], p["verdict"]) for p in play.wap("shadow", "orders").json["partitions"]] == [(500, "pass")]


def test_a_lasting_change_fails_in_shadow_until_one_partition_is_included(embedded):
    embedded.contract(columns=None, anomalies=True)
    outside(embedded, MONTH)
    embedded.table().shadow()
    outside(embedded, days_of([1500] * 3, start=30))
    text = embedded.wap("shadow", "orders", as_json=False).out
    assert "3 failed" in text
    assert "held" not in text.lower()

    embedded.table().include(partition={"day": day(30)}, by="on-call", reason="growth")

    assert embedded.wap("shadow", "orders", "--again").verdicts == ["pass", "pass"]


def test_a_backtest_shows_what_another_contract_would_hold_and_release_and_stores_nothing(play):
    play.contract(rules={"small": "id < 5"})
    play.send(orders({D1: [1, 2], D2: [3, 4], D3: [5]}))
    play.contract("draft", rules={"late": "id > 2"}, location="elsewhere")
    draft = play.file("draft.yml", (play.root / "signal_tables/draft.yml").read_text().replace('"elsewhere"', "null"))
    stored = play.ledger("SELECT count(*) FROM events"), sorted(play.root.rglob("*.parquet"))

    result = play.wap("backtest", "orders", "--contract", draft)

    assert [(p["was"], p["verdict"]) for p in result.json["partitions"]] == [
        ("published", "fail"),
        ("published", "pass"),
        ("held", "pass"),
    ]
    assert (result.status, play.ledger("SELECT count(*) FROM events"), sorted(play.root.rglob("*.parquet"))) == (
        0,
        *stored,
    )


def test_a_backtest_judges_the_rows_that_a_quarantine_would_leave(play):
    outside(play, orders({D1: [1, 2, 2], D2: [3, 3], D3: [4]}))
    play.contract(key=["id"], rules={"not_two": {"check": "id <> 2", "mostly": 0.3, "on_fail": "quarantine"}})
    assert play.wap("backtest", "orders").verdicts == ["warn", "fail", "pass"]


def test_a_backtest_replays_the_anomaly_checks_under_new_settings(embedded):
    embedded.contract(columns=None, anomalies=False)
    embedded.send(pa.concat_tables([MONTH, without_amounts(days_of([500], start=30), 0.4), days_of([500], start=31)]))
    embedded.contract(columns=None, anomalies=True)
    assert (
        failed(embedded.wap("backtest", "orders"))
        == failed(embedded.wap("backtest", "orders", "--last", 2))
        == [str(day(30))]
    )
    assert (
        f"WOULD HOLD day={day(30)}: anomaly: the share of nulls"
        in embedded.wap("backtest", "orders", as_json=False).out
    )
    embedded.contract(columns=None, anomalies={"columns": {"amount": "off"}})
    assert failed(embedded.wap("backtest", "orders")) == []


def test_files_can_be_backtested_before_there_is_a_table(embedded):
    embedded.contract(rules={"late": "id > 1"})
    assert failed(embedded.wap("backtest", "orders", embedded.csv(orders({D1: [1], D2: [2]})))) == [str(D1)]
    assert (embedded.version(), embedded.staged_batches()) == (None, [])


def test_the_data_of_a_suggestion_passes_its_anomaly_checks_too(embedded):
    rows, project = pa.concat_tables([MONTH, days_of([100, 500], start=30)]), wap.open(embedded.root)
    project.suggest("sales", rows)
    assert project.table("sales").run(rows).passed
    assert embedded.send(days_of([100], start=33), table="sales")["partitions"][0]["verdict"] == "fail"


def test_a_backtest_of_the_last_days_of_an_unknown_table_has_their_history(embedded):
    embedded.contract(columns=None, anomalies=True)
    outside(embedded, pa.concat_tables([MONTH, days_of([100], start=30)]))
    result = embedded.wap("backtest", "orders", "--last", 2)
    assert result.verdicts == ["pass", "fail"]


def test_rows_that_are_out_of_the_baseline_stay_out_through_compaction_and_adoption(embedded):
    embedded.contract(columns=None, anomalies=True)
    outside(embedded, MONTH)
    outside(embedded, days_of([3], start=5))
    embedded.table().shadow()
    embedded.table().exclude(partition={"day": day(5)}, by="on-call", reason="test rows")
    outside(embedded, days_of([100], start=30))
    DeltaTable(embedded.location()).optimize.compact()

    assert embedded.wap("shadow", "orders").verdicts == ["pass", "fail"]
    assert embedded.wap("status").json[0]["shadow_failures"] == 1
    embedded.table().adopt()

    (after,) = embedded.send(days_of([100], start=31))["partitions"]
    assert (after["verdict"], checks_of(after)["anomaly"]["evidence"]["history"]) == ("fail", 29)


def test_a_reconciliation_that_began_before_an_adoption_does_not_cover_its_signals(embedded, monkeypatch):
    def adopting_first(signals, *arguments):
        monkeypatch.undo()
        with monkeypatch.context() as patch:  # it read the table before the last write
            patch.setattr(DeltaSnapshot, "latest", lambda location, zone=None: DeltaSnapshot(location, 0, zone))
            embedded.table().adopt()
        signals.reconcile(*arguments)

    outside(embedded, orders({D1: [1], D2: [2]}))
    outside(embedded, orders({D2: [3]}))
    monkeypatch.setattr(Signals, "reconcile", adopting_first)
    embedded.table().signals()
    assert list(embedded.signals()) == [str(D1)]
