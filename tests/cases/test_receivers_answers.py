"""What a receiver's answer means, and what it is sent."""

import json

import pytest

from tests.playground import D1, D2, D3, orders
from tests.reporting.receivers.test_alerts import route, shop  # noqa: F401
from tests.reporting.telemetry.test_lineage import connect, ends, story


def hold(play, day):
    return play.send(orders({day: [1]}, amount=-5))["batch"]


def routes(inbox):
    return {
        "webhook": {"webhook": inbox.url},
        "slack": {"slack": inbox.url},
        "pagerduty": {"pagerduty": "a" * 32, "endpoint": inbox.url},
        "apprise": {"apprise": inbox.url.replace("http", "json")},
    }


def told(inbox, *batches):
    """The batches in the order in which they were told of."""
    return [batch for _, _, body in inbox.posts for batch in batches if batch in json.dumps(body)]


@pytest.mark.parametrize(
    ("service", "status"), [("webhook", 413), ("slack", 400), ("pagerduty", 400), ("apprise", 422)]
)
def test_a_refused_alert_is_set_aside_and_reported_once_and_later_ones_go_out(shop, inbox, service, status):  # noqa: F811
    first = hold(shop, D1)
    inbox.answer = lambda body: (status if first in json.dumps(body) else 200, "ok")
    route(shop, it=routes(inbox)[service])
    second, third = hold(shop, D2), hold(shop, D3)

    assert told(inbox, first, second, third) == [second, third]
    watched = shop.wap("watch")
    (failure,) = watched.json[0]["failures"]
    assert watched.status == 2 and f"it answered with the status {status}" in failure and "set aside" in failure
    assert (shop.wap("watch").status, len(inbox.posts)) == (0, 2)


def test_an_alert_that_is_too_large_is_sent_shorter(shop, inbox):  # noqa: F811
    inbox.answer = lambda body: (413 if body["alert"]["evidence"] else 200, "")
    route(shop, it={"webhook": inbox.url})
    batch = hold(shop, D1)

    (post,) = inbox.at("/")
    assert post["title"] == f"orders: 1 partition held in batch {batch}" and "wap explain orders 1" in post["message"]
    assert "sent shorter" in shop.wap("watch").json[0]["failures"][0]


@pytest.mark.parametrize(
    ("service", "answer"),
    [
        *(("webhook", (status, "")) for status in (302, 401, 403, 404, 429, 500)),
        ("pagerduty", (400, "Invalid routing key")),
        ("slack", (200, '{"ok": false, "error": "invalid_auth"}')),
    ],
)
def test_outages_limits_and_wrong_credentials_are_retried(shop, inbox, service, answer):  # noqa: F811
    inbox.answer = lambda body: answer
    route(shop, it=routes(inbox)[service])
    batch = hold(shop, D1)
    assert shop.wap("watch").status == 3

    inbox.posts.clear()
    inbox.answer = lambda body: (202, "")
    assert (shop.wap("watch").status, told(inbox, batch)) == (0, [batch])


def test_a_lineage_event_that_is_too_large_loses_its_facets_and_keeps_its_datasets(embedded, inbox):
    inbox.answer = lambda body: (413 if "dataQualityAssertions" in json.dumps(body) else 200, "")
    connect(embedded, inbox.url)
    embedded.send(orders({D1: [1]}))

    audit, published = events = ends(inbox)
    assert story(events) == [("orders.audit", "COMPLETE"), ("orders.publish", "COMPLETE")]
    assert audit["inputs"][0]["name"] == published["outputs"][0]["name"]
    assert published["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 1
    assert "sent shorter" in embedded.wap("watch").json[0]["failures"][0]


def test_a_lineage_event_that_is_refused_does_not_block_the_rest(embedded, inbox):
    inbox.answer = lambda body: (422 if body["job"]["name"] == "orders.audit" else 200, "")
    connect(embedded, inbox.url)
    embedded.send(orders({D1: [1]}))

    assert story(ends(inbox)) == [("orders.publish", "COMPLETE")]
    (failure,) = embedded.wap("watch").json[0]["failures"]
    assert "status 422" in failure and "batch_audited" in failure and "set aside" in failure


@pytest.mark.parametrize("answer", [(200, '{"ok":true}'), (200, ""), (204, ""), (202, "[]")])
def test_any_success_of_a_slack_relay_is_a_delivery(shop, inbox, answer):  # noqa: F811
    inbox.answer = lambda body: answer
    route(shop, it={"slack": inbox.url})
    batches = [hold(shop, D1), hold(shop, D2)]

    assert (shop.wap("watch").status, told(inbox, *batches)) == (0, batches)


def test_an_address_arrives_byte_for_byte(shop, inbox):  # noqa: F811
    target = "/a%2fb/%7Ec;v=1?tag=a&tag=b&flag=&TOKEN&sig=%2b%7E+%41&ids[]=1|2&odd=100%"
    url = inbox.url.replace("//", "//me:p%40ss@") + target
    route(shop, hook={"webhook": url}, chat={"slack": url}, pager={"pagerduty": "a" * 32, "endpoint": url})
    hold(shop, D1)

    assert [(path, headers["Authorization"]) for path, headers, _ in inbox.posts] == [
        (target, "Basic bWU6cEBzcw==")
    ] * 3
