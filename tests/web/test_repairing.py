"""Explaining, previewing, approving and giving feedback, with no browser."""

import html
import multiprocessing
import re
from datetime import UTC, datetime, timedelta

import pytest

import wap
from tests.playground import D1, D2, orders
from tests.web.test_guard import client
from wap.adapters.tables.delta.link import LinkCommitter
from wap.core.errors import ServiceError
from wap.features.monitoring.deadlines import watch_deadlines
from wap.web.poller import risk_of
from wap.web.site import Site

IDS = list(range(40))
FIRST = "/tables/orders/incidents/1"


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text.partition("<main>")[2])).split())


@pytest.fixture
def doubled(embedded):
    embedded.contract(key=["id"])
    embedded.send(orders({D1: IDS * 2}))
    return embedded


def test_a_stale_plan_is_refused(doubled, in_process):
    plan = doubled.table().repair(dry_run=True).preview
    doubled.contract(key=["id"], owner="finance")
    told = words(client(doubled).post(FIRST, data={"step": "approve", "by": "Ada", "plan": plan}))
    assert f"{plan} is not the plan now" in told and "Preview repair" in told
    assert (doubled.published(), doubled.table().explain(1)[0].decisions) == ([], [])


def test_forms_that_are_incomplete_unguarded_or_read_only_record_nothing(doubled, in_process):
    approval = {"step": "approve", "by": "Ada", "plan": doubled.table().repair(dry_run=True).preview}
    feedback = {"step": "feedback", "by": "Ada", "alarm": "false"}
    visitor, reader = client(doubled), client(doubled, read_only=True)
    before = doubled.ledger("SELECT count(*) FROM events")
    incomplete = [
        ({**approval, "plan": ""}, "names no plan"),
        ({**approval, "by": " "}, "Give your name"),
        ({**feedback, "by": "A" * 201}, "up to 200"),
        ({**feedback, "alarm": ""}, "Choose whether"),
        ({**feedback, "cause": "null"}, "Did you mean nulls"),
        ({}, "names no step"),
    ]
    for form, advice in incomplete:
        assert advice in words(visitor.post(FIRST, data=form))
    for form in (approval, feedback):
        assert visitor.post("/tables/orders/incidents/2", data=form).status_code == 404
        assert visitor.post(FIRST, data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
        assert client(doubled, signed_in=False).post(FIRST, data=form).status_code == 401
        assert reader.post(FIRST, data=form).status_code == 403
    previewed = reader.post(FIRST, data={"step": "preview"})
    assert approval["plan"] in words(previewed) and 'name="by"' not in previewed.text
    assert doubled.ledger("SELECT count(*) FROM events") == before


@pytest.mark.parametrize(("sensitive", "example"), [(None, "zip10001 10001"), (["zip"], "zip[sensitive][sensitive]")])
def test_a_preview_shows_values_before_and_after_unless_they_are_sensitive(embedded, in_process, sensitive, example):
    embedded.contract(rules={"known": "length(zip) = 5"}, sensitive=sensitive)
    embedded.send(orders({D1: IDS}))
    embedded.send(orders({D2: IDS}).set_column(2, "zip", [["10001 "] * 40]))
    told = words(client(embedded).post(FIRST, data={"step": "preview"}))
    assert "Changes 40 rows" in told and example in told
    assert ("10001" in told) == (sensitive is None)


def test_a_preview_past_its_time_is_stopped(doubled):
    assert "preview was stopped" in words(client(doubled, seconds=0).post(FIRST, data={"step": "preview"}))
    assert multiprocessing.active_children() == []


def test_a_repaired_partition_shows_so_until_it_is_rolled_back_or_sent_anew(doubled):
    visitor, (held,) = client(doubled), doubled.table().incidents()
    doubled.table().repair(by="Ada")
    assert [f"day={D1}: repaired" in visitor.get(address).text for address in ("/", "/tables/orders")] == [True] * 2
    assert "Rrepaired" in words(visitor.get("/incidents?closed"))
    doubled.wap("report", "orders", held.batch, "--out", out := doubled.root / "report.html")
    assert f"day={D1}: repaired" in out.read_text()
    doubled.send(orders({D2: IDS * 2}))
    assert f"Like itincident 1 (day={D1}): it was repaired" in words(visitor.get("/tables/orders/incidents/2"))
    doubled.table().rollback(partition={"day": D1})
    assert f"day={D1}: held" in visitor.get("/").text
    doubled.send(orders({D1: IDS}))
    assert f"day={D1}: pass" in visitor.get("/").text


def test_incidents_link_to_those_upstream_and_downstream(doubled):
    doubled.contract("sales", key=["id"], upstream=["orders"], consumers=["the board's report"])
    doubled.send(orders({D1: IDS * 2}), "sales", code="v7")
    visitor, second = client(doubled), "/tables/sales/incidents/2"
    above, below = visitor.get(FIRST), visitor.get(second)
    assert f'href="{second}"' in above.text and "AffectssalesConsumersthe board's report" in words(above)
    assert f'href="{FIRST}"' in below.text and "code v7" in words(below)
    assert words(visitor.get("/incidents")).count("part of #1 in orders") == 1


def test_an_outage_is_not_called_late(embedded, monkeypatch):
    def down(*_, **__):
        raise ServiceError("The store is down.")

    embedded.send(orders({D1: [1]}))
    with monkeypatch.context() as patch, pytest.raises(ServiceError):
        patch.setattr(LinkCommitter, "commit", down)
        embedded.table().run(orders({D2: [1]}))
    watch_deadlines(wap.open(embedded.root).context("orders"))
    visitor = client(embedded)
    for address in ("/", "/incidents", "/tables/orders", FIRST):
        assert "↯outage" in (told := words(visitor.get(address)))
        assert address in ("/", "/tables/orders") or "Llate" not in told  # those two have the legend
    assert "0Llate" in words(visitor.get("/")) and f"day={D2}: outage" in visitor.get("/tables/orders").text


def test_a_deadline_at_risk_shows_beside_its_table(embedded):
    now = datetime.now(UTC)
    ran = now - timedelta(hours=1)
    embedded.contract(key=["id"])
    embedded.contract("sales", upstream=["orders"], schedule=f"0 {ran.hour} * * *", deadline="6h")
    embedded.send(orders({ran.date() - timedelta(days): [1] for days in (2, 3)}), "sales")
    embedded.send(orders({ran.date() - timedelta(1): [1, 1]}))
    site = Site(wap.open(embedded.root))
    site.risks["sales"] = risk_of(site.project, "sales")
    for address in ("/", "/tables/sales"):
        assert re.search(
            "Deadline at risk: .* is due by .* depends on orders", words(client(embedded, site=site).get(address))
        )
