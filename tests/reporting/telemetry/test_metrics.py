import json
import time

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from prometheus_client.parser import text_string_to_metric_families

import wap
from tests.playground import D1, D2, D3, orders
from wap.reporting.telemetry import exposition

RULES = {"positive": "amount > 0", "small": {"check": "amount < 50", "on_fail": "warn"}}


def scrape(project, table="orders"):
    """By name, with the value of any other label after a colon."""
    samples = (s for family in text_string_to_metric_families(exposition(project).decode()) for s in family.samples)
    return {
        ":".join([s.name.removeprefix("wap_"), *(v for k, v in s.labels.items() if k != "table")]): s.value
        for s in samples
        if s.labels["table"] == table
    }


def above_zero(found):
    return {name: value for name, value in found.items() if value and "seconds" not in name}


def test_the_metrics_follow_a_table_from_before_it_has_a_ledger(stored):
    stored.contract(rules=RULES, owner="sales", key=["id"], late="accept")
    stored.contract("idle")
    project, table = wap.open(stored.root), stored.table()

    assert above_zero(empty := scrape(project)) == {"table_info:sales": 1}
    assert empty["audited_partitions_total:fail"] == empty["open_incidents:late"] == 0
    assert not (stored.root / "warehouse").exists()
    if hasattr(stored, "url"):
        assert stored.ledger("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []

    stored.send(pa.concat_tables([orders({D1: [1, 2]}), orders({D2: [3]}, amount=60), orders({D3: [4]}, amount=-1)]))
    assert 0 < scrape(project)["oldest_incident_age_seconds:held"] < time.time()
    assert scrape(project)["open_incidents:held"] == 1
    table.override(table.incidents()[0].batch, partition={"day": D3}, by="on-call", reason="a refund")
    table.rollback(partition={"day": D3})
    stored.send(orders({D1: [5, 6, 7]}), mode="append")
    before = time.time()
    stored.send(orders({D1: [7, 8]}), mode="merge")

    found = scrape(wap.open(stored.root))
    assert above_zero(found) == {
        "table_info:sales": 1,
        "audited_partitions_total:pass": 3,
        "audited_partitions_total:warn": 1,
        "audited_partitions_total:fail": 1,
        "publications_total": 4,
        "published_rows_total": 9,
        "overrides_total": 1,
        "rollbacks_total": 1,
        "signalled_partitions": 2,
        "signalled_rows": 7,
    }
    assert before < found["last_signal_timestamp_seconds"] - found["write_to_signal_seconds"] < time.time()
    assert found["oldest_incident_age_seconds:held"] == 0 < found["write_to_signal_seconds"]
    assert above_zero(scrape(project, "idle")) == {"table_info:": 1}


def test_shadow_verdicts_stand_apart_and_an_adoption_is_no_verdict(embedded):
    embedded.contract(rules=RULES)
    write_deltalake(embedded.location(), orders({D1: [1], D2: [2]}, amount=-1), partition_by=["day"])
    embedded.table().shadow()
    embedded.table().adopt()
    DeltaTable(embedded.location()).delete("id = 1")
    embedded.wap("watch")

    assert above_zero(scrape(wap.open(embedded.root))) == {
        "table_info:": 1,
        "shadowed_partitions_total:fail": 2,
        "outside_changes_total": 1,
        "signalled_partitions": 1,
        "signalled_rows": 1,
    }


def test_a_receiver_that_is_down_shows_until_it_has_caught_up_or_is_taken_out(embedded, inbox):
    embedded.contract(schedule="daily", deadline="1s")
    routes = {name: {"webhook": f"{inbox.url}/secret"} for name in ("hook", "old")}
    embedded.file("conf/wap.yml", json.dumps({"alerts": routes}))
    inbox.status = 503
    embedded.wap("watch")
    embedded.file("conf/wap.yml", json.dumps({"alerts": {"hook": routes["hook"]}}))
    late = {"table_info:": 1, "open_incidents:late": 1}

    assert above_zero(scrape(wap.open(embedded.root))) == late | {
        "undelivered_events:hook": 1,
        "receiver_failing:hook": 1,
    }
    assert "secret" not in embedded.wap("metrics", as_json=False).out
    inbox.status = 200
    embedded.wap("watch")
    assert above_zero(scrape(wap.open(embedded.root))) == late


def test_a_contract_or_suite_that_breaks_shows_at_the_next_scrape(embedded):
    embedded.contract(suites=["orders"], owner="sales")
    embedded.suite()
    project = wap.open(embedded.root)
    assert above_zero(scrape(project)) == {"table_info:sales": 1}

    embedded.file("expectations/orders.json", "{")
    assert above_zero(scrape(project)) == {"table_info:sales": 1, "contract_broken": 1}
    embedded.file("signal_tables/orders.yml", "colums: [")
    assert above_zero(scrape(project)) == {"table_info:": 1, "contract_broken": 1}
    assert {"name": "wap_contract_broken", "labels": {"table": "orders"}, "value": 1} in embedded.wap("metrics").json


def test_a_ledger_that_cannot_be_read_fails_the_scrape_and_gives_no_zeros(embedded):
    embedded.file("warehouse/_wap/ledger.db", "not a database, but long enough to be taken for one")
    with pytest.raises(wap.ServiceError, match="The ledger"):
        exposition(wap.open(embedded.root))
