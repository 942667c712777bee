import json
import logging
import sys
from copy import deepcopy
from datetime import timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from jsonschema import ValidationError
from ruamel.yaml import YAML

from tests.playground import D1, D2, orders
from tests.reporting.telemetry.schemas import validate

RULES = {"positive": "amount > 0", "small": {"check": "amount < 50", "on_fail": "warn"}}


def connect(play, url, **more):
    settings = play.root / "conf/wap.yml"
    settings.write_text(json.dumps({**YAML(typ="safe").load(settings), "openlineage": {"url": url, **more}}))


def ends(inbox, path="/api/v1/lineage"):
    """Each run's last event, once every event has passed its schemas and every run has started and ended once."""
    events = inbox.at(path)
    for event in events:
        validate(event)
    for start, end in zip(events[::2], events[1::2], strict=True):
        assert (start["eventType"], start["run"]["runId"], start["job"]) == ("START", end["run"]["runId"], end["job"])
        assert start["eventTime"] <= end["eventTime"]
    assert len({event["run"]["runId"] for event in events}) == len(events) / 2
    return events[1::2]


def story(events):
    return [(event["job"]["name"], event["eventType"]) for event in events]


def names(datasets):
    return [(each["namespace"], each["name"]) for each in datasets]


def test_audits_and_publications_are_runs_with_their_datasets_and_quality(embedded, inbox, monkeypatch):
    embedded.contract("zips", partition_by=None, columns={"zip": "string"})
    embedded.send(pa.table({"zip": ["10001"]}), "zips")
    embedded.contract(rules=RULES, owner="sales", references={"zip": "zips.zip"})
    monkeypatch.setenv("KEY", "s3cret")
    connect(embedded, f"{inbox.url}/behind", api_key="${KEY}", namespace="shop")
    source = embedded.csv(["2024-03-01,1,10001,5", "2024-03-01,2,,60", "2024-03-02,3,10001,-7"])
    table, batch = embedded.table(), embedded.wap("run", "orders", source).json["batch"]
    table.audit(batch)
    table.override(batch, partition={"day": D2}, by="on-call", reason="a refund")
    table.rollback(partition={"day": D2})

    audit, published, _, overridden, rolled_back = events = ends(inbox, "/behind/api/v1/lineage")
    assert story(events) == [
        ("orders.audit", "FAIL"),
        ("orders.publish", "COMPLETE"),
        ("orders.audit", "FAIL"),
        ("orders.publish", "COMPLETE"),
        ("orders.rollback", "COMPLETE"),
    ]
    assert {(head["Authorization"], body["job"]["namespace"]) for _, head, body in inbox.posts} == {
        ("Bearer s3cret", "shop")
    }
    own, upstream = (
        ("file", str(embedded.location())),
        [("file", str(source)), ("file", str(embedded.location("zips")))],
    )
    assert (names(audit["inputs"]), audit["outputs"]) == ([own, *upstream], [])
    assert (names(published["inputs"]), names(published["outputs"])) == (upstream, [own])
    assert audit["run"]["facets"]["errorMessage"]["message"] == "1 of 2 partitions held"

    quality = audit["inputs"][0]["inputFacets"]
    found = {each["assertion"]: each for each in quality["dataQualityAssertions"]["assertions"]}
    assert [
        (each["success"], each["status"], each.get("severity"), each["actual"], each["params"]["results"])
        for each in map(found.get, ("positive", "small", "references"))
    ] == [
        (False, "fail", "error", "1", {"pass": 1, "fail": 1}),
        (False, "fail", "warn", "1", {"pass": 1, "warn": 1}),
        (True, "pass", None, "0", {"pass": 2}),
    ]
    columns = quality["dataQualityMetrics"]["columnMetrics"]
    assert (quality["dataQualityMetrics"]["rowCount"], columns["zip"]) == (3, {"nullCount": 1, "count": 2})
    assert columns["amount"] == {"nullCount": 0, "count": 3, "min": -7, "max": 60}
    assert len(quality["subset"]["inputCondition"]["partitions"]) == 2

    described, written = (published["outputs"][0][group] for group in ("facets", "outputFacets"))
    assert {field["name"]: field["type"] for field in described["schema"]["fields"]}["amount"] == "decimal(10,2)"
    assert (described["ownership"]["owners"], written["outputStatistics"]["rowCount"]) == ([{"name": "sales"}], 2)
    assert [each["dimensions"] for each in written["outputSubset"]["outputCondition"]["partitions"]] == [
        {"day": str(D1)}
    ]
    assert published["run"]["facets"]["wap_run"]["auditRunId"] == audit["run"]["runId"]
    assert overridden["run"]["facets"]["wap_run"]["decidedBy"] == "on-call"
    assert rolled_back["outputs"][0]["facets"]["version"]["datasetVersion"] == str(embedded.version())

    for facet, spoilt in (("dataQualityAssertions", {"assertions": [{}]}), ("dataQualityMetrics", {"rowCount": "3"})):
        event = deepcopy(audit)
        event["inputs"][0]["inputFacets"][facet] |= spoilt
        with pytest.raises(ValidationError):
            validate(event)


def test_shadow_adoption_appends_merges_and_rechecks_are_runs(embedded, inbox):
    connect(embedded, f"{inbox.url}/api/v1/lineage")
    write_deltalake(embedded.location(), orders({D1: [1, 2], None: [3]}), partition_by=["day"])
    embedded.contract(mode="append", key=["id"])
    embedded.table().shadow()
    embedded.table().adopt()
    embedded.send(orders({D1: [4]}))
    embedded.send(orders({D1: [4, 5]}), mode="merge")
    embedded.table().complete(partition={"day": D1})

    events = ends(inbox)
    assert [job for job, _ in story(events)] == [
        "orders.shadow",
        "orders.adopt",
        *["orders.audit", "orders.publish"] * 3,
    ]
    written = [event["outputs"][0]["outputFacets"] for event in events if event["outputs"]]
    assert [each["outputStatistics"]["rowCount"] for each in written] == [3, 1, 2, 0]
    assert (
        written[0]["outputSubset"]["outputCondition"]["partitions"][0]["dimensions"]["day"]
        == "__HIVE_DEFAULT_PARTITION__"
    )
    assert [event["inputs"] for event in events if event["outputs"]] == [[]] * 4


def test_a_backend_that_is_down_blocks_nothing_and_later_learns_nothing_of_a_column_marked_meanwhile(
    embedded, inbox, caplog
):
    caplog.set_level(logging.DEBUG)
    embedded.contract(rules=RULES)
    connect(embedded, inbox.url, api_key="s3cret")
    inbox.status = 503
    assert embedded.send(orders({D1: [1, 2]}, amount=87654321))["partitions"][0]["published"]
    watched = embedded.wap("watch")
    assert (watched.status, "status 503" in watched.out) == (3, True)
    assert "s3cret" not in caplog.text + watched.out + str(embedded.ledger("SELECT * FROM deliveries"))

    embedded.contract(rules=RULES, sensitive=["AMOUNT"])
    inbox.status = 200
    assert embedded.wap("watch").status == 0
    audit, _ = first = ends(inbox)
    columns = audit["inputs"][0]["inputFacets"]["dataQualityMetrics"]["columnMetrics"]
    assert columns["amount"] == {"nullCount": 0, "count": 2}
    assert (columns["id"]["distinctCount"], columns["id"]["quantiles"]["0.9"]) == (2, 2)
    assert "87654321" not in json.dumps(inbox.at("/api/v1/lineage"))

    inbox.posts.clear()
    embedded.ledger("UPDATE deliveries SET cursor = 0")  # as if the sender had been killed before it took note
    embedded.wap("watch")
    assert ends(inbox) == first


def test_an_event_does_not_grow_past_the_limit_of_partitions(embedded, inbox, monkeypatch):
    monkeypatch.setattr("wap.reporting.receivers.openlineage.datasets.MAX_PARTITIONS", 5)
    monkeypatch.setattr("wap.adapters.ledger.profiles._PAGE", 7)
    connect(embedded, inbox.url)
    embedded.send(orders({D1 + timedelta(day): [day] for day in range(30)}))

    audit, published = ends(inbox)
    assert audit["inputs"][0]["inputFacets"]["dataQualityMetrics"]["rowCount"] == 30
    assert published["run"]["facets"]["wap_run"]["partitions"] == 30
    assert "2024-03" not in json.dumps([audit, published])


def test_tables_and_sources_in_a_bucket_are_named_by_it(cloud, inbox):
    connect(cloud, inbox.url)
    cloud.contract("copy")
    cloud.send(orders({D1: [1]}))
    cloud.table("copy").audit(cloud.table("copy").write(cloud.location()))

    _, published, audit = ends(inbox)
    bucket, _, key = cloud.location().removeprefix("s3://").partition("/")
    assert names(published["outputs"]) == names(audit["inputs"][1:]) == [(f"s3://{bucket}", key)]


def test_what_is_set_up_wrongly_is_named_without_its_secrets(embedded, inbox, monkeypatch):
    embedded.send(orders({D1: [1]}))

    def failure(url=inbox.url, status=2, **more):
        connect(embedded, url, **more)
        watched = embedded.wap("watch", as_json=False)
        assert watched.status == status and "s3cret" not in watched.out + watched.err
        return watched.out

    assert "A key goes in api_key" in failure(inbox.url.replace("//", "//me:s3cret@"))
    assert "is not valid" in failure("s3cret")
    assert "${UNSET_KEY}, which is not set" in failure(api_key="${UNSET_KEY}")
    assert "url and api_key" in failure(api_key="s3cret\nmore", status=3)
    inbox.status = 302
    assert "status 302" in failure(status=3)
    monkeypatch.setattr("wap.reporting.receivers.openlineage.backend.TIMEOUT_SECONDS", 0.05)
    inbox.answering.clear()
    assert "could not be reached" in failure(status=3)
    monkeypatch.setitem(sys.modules, "wap.reporting.receivers.openlineage.backend", None)
    assert "openlineage extra" in failure()
    assert inbox.posts == []

    both = {"openlineage": {"url": inbox.url}, "alerts": {"openlineage": {"webhook": inbox.url}}}
    embedded.file("conf/wap.yml", json.dumps(both))
    assert "another name" in embedded.wap("watch").json["error"]


def test_the_clients_own_settings_send_nothing(embedded, inbox, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_URL", inbox.url)
    embedded.send(orders({D1: [1]}))
    assert inbox.posts == []
