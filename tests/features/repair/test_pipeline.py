"""Three tables, each made from the one before: orders, sales and totals."""

import json
from datetime import UTC, datetime, timedelta

import pyarrow.compute as pc
import pytest

import wap
from tests.interruptions import once
from tests.playground import D1, D2, orders
from wap.adapters.ledger.publications import Publications
from wap.adapters.tables.delta.link import LinkCommitter
from wap.core.errors import ServiceError
from wap.features.monitoring.deadlines import detach_incidents, warn_ahead, watch_deadlines
from wap.gate.write.stage import Staging

IDS = list(range(1, 41))
CONTRACT = {"key": ["id"], "rules": {"positive": "amount > 0"}}
TODAY = datetime.now(UTC).date()
YESTERDAY, BEFORE = TODAY - timedelta(1), TODAY - timedelta(2)


def outage(*_):
    raise OSError("the store is down")


class Pipeline:
    def __init__(self, play, inbox):
        self.play, self.inbox = play, inbox
        play.file("conf/wap.yml", json.dumps({"alerts": {"hook": {"webhook": f"{inbox.url}/hook"}}}))
        self.contracts()

    def contracts(self, **shared):
        self.play.contract("orders", **CONTRACT, **shared, source="landing/{day}.csv")
        self.play.contract("sales", **CONTRACT, **shared)  # it is only seen to read orders
        self.play.contract("totals", **CONTRACT, **shared, upstream=["sales"], consumers=["the board's report"])

    def policy(self, **modes):
        self.play.file("conf/policy.yml", json.dumps({"tiers": {"silver": modes}}))

    def land(self, day, rows=None):
        return self.play.csv(rows or orders({day: IDS}), f"landing/{day}.csv")

    def downstream(self, day):
        for source, table in (("orders", "sales"), ("sales", "totals")):
            self.play.table(table).run(self.play.table(source).read(day=day), code="v1")

    def run(self, day):
        self.play.table().run(self.land(day))
        self.downstream(day)

    def first_causes(self):
        found = {table: self.play.wap("incidents", table).json for table in ("totals", "sales", "orders")}
        return {table: [each["causes"][0]["kind"] for each in own] for table, own in found.items() if own}

    def alerts(self):
        self.play.wap("watch")
        return [(post["alert"]["table"], post["alert"]["resolved"]) for post in self.inbox.at("/hook")]


@pytest.fixture
def pipeline(embedded, inbox):
    return Pipeline(embedded, inbox)


def test_an_upstream_fault_is_one_incident_that_names_what_it_affects(pipeline):
    play = pipeline.play
    pipeline.run(D1)
    play.wap("run", "orders", pipeline.land(D2, orders({D2: IDS * 2})))
    for table in ("sales", "totals"):  # their jobs run all the same, and find no rows
        play.send(orders({}), table, partition={"day": D2}, code="v1")

    assert pipeline.first_causes() == {"orders": ["duplicates"], "sales": ["upstream"], "totals": ["upstream"]}
    affects = play.wap("explain", "orders").json[0]["affects"]
    assert (affects["tables"], affects["consumers"]) == (["sales", "totals"], ["the board's report"])
    assert [each["table"] for each in affects["incidents"]] == ["sales", "totals"]
    assert pipeline.alerts() == [("orders", False)]
    assert "It affects sales, totals, the board's report" in pipeline.inbox.at("/hook")[0]["message"]
    assert "upstream" in play.table("sales").repair(by="on-call").plans[0].why

    play.table().repair(by="on-call")
    play.table("sales").run(play.table().read(day=D2), code="v1")
    detach_incidents(play.table("totals")._context().ledger, datetime.now(UTC) + timedelta(hours=2))

    assert pipeline.alerts() == [("orders", False), ("orders", True), ("totals", False)]


def test_a_broken_circuit_holds_what_is_made_meanwhile(pipeline):
    play = pipeline.play
    pipeline.policy(**{"break": "execute"})
    pipeline.run(D1)
    play.wap("run", "orders", pipeline.land(D1, orders({D1: IDS * 2})))
    with pytest.raises(wap.Held, match="broke the circuit below orders"):
        pipeline.downstream(D1)
    assert play.send(orders({D2: IDS}), "sales")["partitions"][0]["published"]
    play.table().repair(by="on-call")

    assert play.table("sales").reaudit()[0].held
    pipeline.downstream(D1)
    assert pipeline.first_causes() == {}


def test_a_late_source_is_backfilled_by_the_policy_once_it_lands(pipeline):
    pipeline.run(BEFORE)
    pipeline.contracts(schedule="daily", deadline="0")
    pipeline.policy(replay="execute")

    assert pipeline.first_causes() == {"orders": ["late"], "sales": ["upstream"], "totals": ["upstream"]}
    assert {table for table, _ in pipeline.alerts()} == {"orders"}

    pipeline.land(YESTERDAY)
    assert pipeline.alerts()[-1] == ("orders", True)
    assert pipeline.play.ids()[YESTERDAY] == IDS
    pipeline.downstream(YESTERDAY)
    assert pipeline.first_causes() == {}


def test_a_code_change_is_named_and_left_to_its_owner(pipeline):
    play = pipeline.play
    pipeline.policy(default="execute")
    pipeline.run(D1)
    play.table().run(pipeline.land(D2))
    rows = play.table().read(day=D2)
    play.send(rows.set_column(3, "amount", pc.subtract(rows["amount"], rows["amount"])), "sales", code="v2")

    assert pipeline.first_causes() == {"sales": ["code_change"]}
    (case,) = play.wap("explain", "sales").json
    assert "v2, and was v1" in case["causes"][0]["evidence"] and case["run"]["inputs"] == "orders"
    assert [(each["state"], "revert the job" in each["why"]) for each in case["decisions"]] == [("escalated", True)]

    pipeline.downstream(D2)
    assert pipeline.first_causes() == {}


def test_a_jobs_version_is_that_of_the_file_that_calls_wap(embedded):
    embedded.contract(**CONTRACT)
    for day, amount in ((D1, 5), (D2, 0)):
        job = embedded.file("job.py", f"batch = table.write(rows)  # {amount}")
        names = {"table": embedded.table(), "rows": orders({day: IDS}, amount)}
        exec(compile(job.read_text(), job, "exec"), names)
        embedded.table().publish(names["batch"])

    assert "version is job.py@" in embedded.table().incidents()[0].causes[0].evidence


@pytest.mark.parametrize(("mode", "left"), [("recommend", {"sales": ["infrastructure"]}), ("execute", {})])
def test_an_outage_is_named_and_retried_as_the_policy_says(pipeline, monkeypatch, mode, left):
    play = pipeline.play
    pipeline.policy(retry=mode)
    pipeline.run(D1)
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(LinkCommitter, "commit", outage)
        batch = play.table("sales").write(orders({D2: IDS}))
        for _ in range(2):
            with pytest.raises(ServiceError):
                play.table("sales").publish(batch)

        assert pipeline.first_causes() == {"sales": ["infrastructure"]}
        assert "the store is down (2 times)" in play.table("sales").incidents()[0].causes[0].evidence
        play.wap("watch")

    play.wap("watch")
    assert pipeline.first_causes() == left
    play.table("sales").repair(by="on-call")
    assert (pipeline.first_causes(), sorted(play.ids("sales"))) == ({}, [D1, D2])


def test_a_failure_that_the_jobs_own_retry_mends_is_no_incident(pipeline, monkeypatch):
    once(monkeypatch, LinkCommitter, "commit", outage)
    assert [pipeline.play.wap("run", "orders", pipeline.land(D1)).status for _ in range(2)] == [3, 0]

    assert (pipeline.first_causes(), pipeline.alerts()) == ({}, [])


@pytest.mark.parametrize(("amount", "is_first"), [(5, True), (50, False)])
def test_a_stricter_contract_is_the_cause_only_if_good_rows_would_fail_it_too(embedded, amount, is_first):
    embedded.send(orders({D1: IDS}, amount))
    embedded.contract(rules={"large": "amount > 10 OR id > 30"})
    embedded.send(orders({D2: IDS}))

    kinds = [cause.kind for cause in embedded.table().incidents()[0].causes]
    assert (kinds[0] == "contract_change") == is_first and "contract_change" in kinds


def test_a_deadline_that_is_likely_to_be_missed_is_warned_of_once(embedded):
    embedded.contract(schedule="daily", deadline="6h")
    for number in range(1, 7):
        embedded.send(orders({D1 + timedelta(number): [1]}))
    embedded.ledger("UPDATE events SET at = '2024-03-07 00:40:00'")
    ctx = embedded.table()._context()

    def warnings(now):
        watch_deadlines(ctx, now)
        warn_ahead(ctx, now)
        return len(embedded.ledger("SELECT 1 FROM events WHERE kind = 'deadline_at_risk'"))

    times = [datetime(2024, 3, day, hour, tzinfo=UTC) for day, hour in ((8, 3), (9, 1), (9, 3), (9, 4))]
    assert list(map(warnings, times)) == [0, 0, 1, 1]


def test_a_write_that_failed_is_not_made_good_by_another_file(embedded, monkeypatch):
    first, second = embedded.csv(orders({D1: IDS}), "a.csv"), embedded.csv(orders({D2: IDS}), "b.csv")
    once(monkeypatch, Staging, "stage", outage)
    assert [embedded.wap("run", "orders", source).status for source in (first, second)] == [3, 0]
    assert [each.causes[0].kind for each in embedded.table().incidents()] == ["infrastructure"]

    embedded.table().repair(by="on-call")
    assert (sorted(embedded.ids()), embedded.table().incidents()) == ([D1, D2], [])


def test_an_append_that_its_job_has_sent_again_is_not_retried(pipeline, monkeypatch):
    play = pipeline.play
    play.contract(mode="append")
    pipeline.policy(retry="execute")
    once(monkeypatch, Publications, "intend", outage)
    with pytest.raises(ServiceError):
        play.send(orders({D1: IDS}))
    play.send(orders({D1: IDS}))

    assert (pipeline.alerts(), play.ids()) == ([], {D1: IDS})
