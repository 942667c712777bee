"""The page's guards and limits, with no browser and no socket."""

import multiprocessing
import os
from unittest import mock

import pytest
from starlette.testclient import TestClient

import wap
from tests.playground import D1, orders
from wap.web.access import access_of
from wap.web.app import application
from wap.web.guard import MAX_FORM_BYTES
from wap.web.site import Site
from wap.web.worker_pool import WorkerPool

SECRET = "a-token-for-this-test"


def client(play, site=None, *, signed_in=True, token=SECRET, read_only=False, **limits):
    site = site or Site(wap.open(play.root))
    with mock.patch.dict(os.environ, WAP_TOKEN=SECRET):
        access = access_of(site.project.layout, read_only=read_only)
    app = application(site, WorkerPool(site.project.layout, None, **limits), access)
    headers = {"Authorization": f"Bearer {token}"} if signed_in else {}
    return TestClient(app, "http://localhost:8642", headers=headers, follow_redirects=False)


def test_the_token_is_new_for_each_run_unless_the_environment_has_one(embedded, monkeypatch):
    def page_token():
        return access_of(wap.open(embedded.root).layout).shared

    monkeypatch.delenv("WAP_TOKEN", raising=False)
    assert page_token().secret != page_token().secret
    monkeypatch.setenv("WAP_TOKEN", SECRET)
    assert page_token().secret == SECRET
    monkeypatch.setenv("WAP_TOKEN", "short")
    with pytest.raises(wap.UsageError, match="16 or more"):
        page_token()


def test_a_token_admits_by_header_or_by_the_cookie_that_its_link_sets(embedded):
    visitor = client(embedded, signed_in=False)
    for address in ("/", "/metrics", "/tables/orders", "/nowhere", "/?token=wrong", "/?token=é"):
        refused = visitor.get(address, headers={"Authorization": "Bearer wrong"})
        assert refused.status_code == 401 and "orders" not in refused.text
    assert visitor.post("/tables/orders/ask", data={"sql": "SELECT 1"}).status_code == 401
    assert visitor.get("/", headers={"Authorization": f"Bearer {SECRET}", "Host": "wap.example"}).status_code == 200
    linked = visitor.get("/", params={"token": SECRET})
    assert linked.headers["location"] == "/" and SECRET not in linked.headers["set-cookie"]
    assert visitor.get("/").status_code == 200


@pytest.mark.parametrize(("signed_in", "status"), [(True, 200), (False, 401)])
def test_every_answer_has_a_strict_content_policy(embedded, signed_in, status):
    response = client(embedded, signed_in=signed_in).get("/")
    assert response.status_code == status
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in response.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:8642"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_form_is_taken_only_from_its_own_page(embedded, headers, status):
    assert client(embedded).post("/tables/orders/ask", data={"sql": ""}, headers=headers).status_code == status


def test_a_huge_form_is_refused(embedded):
    response = client(embedded).post("/tables/orders/ask", data={"sql": "x" * MAX_FORM_BYTES})
    assert response.status_code == 400 and "over the limit" in response.text


def test_a_query_past_its_time_is_stopped_and_stays_in_its_box(embedded):
    embedded.send(orders({D1: range(2000)}))
    sql = "SELECT max(a.id * b.id + c.id * d.id) FROM orders a, orders b, orders c, orders d"
    text = client(embedded, seconds=1).post("/tables/orders/ask", data={"sql": sql}).text
    assert "stopped at the limit of 1 second" in text and sql in text
    assert multiprocessing.active_children() == []


def test_looking_at_a_new_project_creates_nothing(embedded):
    views = ("", "/metrics", "/quality", "/incidents", "/scorecard", "/ask")
    for address in ("/", "/incidents", *(f"/tables/orders{view}" for view in views)):
        assert client(embedded).get(address).status_code == 200
    assert not (embedded.root / "warehouse").exists()
