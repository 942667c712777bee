import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable
from ruamel.yaml import YAML

import wap
from tests.playground import D1, D2, D3, orders
from tests.services.receivers import running_mailbox
from wap.features.monitoring.deadlines import watch_deadlines

RULES = {"positive": "amount > 0"}


@pytest.fixture
def shop(embedded):
    embedded.contract(rules=RULES, owner="sales")
    return embedded


def route(play, **routes):
    settings = play.root / "conf/wap.yml"
    settings.write_text(json.dumps({**YAML(typ="safe").load(settings), "alerts": routes}))


def told(inbox, path="/hook"):
    return [(post["alert"]["resolved"], post["title"]) for post in inbox.at(path)]


def test_a_batch_makes_one_alert_in_each_service_and_is_resolved_with_its_last_incident(shop, inbox):
    with running_mailbox() as mailbox:
        route(
            shop,
            chat={"slack": f"{inbox.url}/services/T0/B0/secret"},
            pager={"pagerduty": "a" * 32, "endpoint": f"{inbox.url}/v2/enqueue"},
            hook={"webhook": f"{inbox.url}/hook?token=a%2Bb"},
            mail={"email": f"mailto://127.0.0.1:{mailbox.port}?from=wap@example.com&to=sales@example.com"},
        )
        batch = shop.send(orders({D1: [1], D2: [2]}, amount=-5))["batch"]
        shop.table().audit(batch)
        shop.send(orders({D1: [1]}))

        (slack,), (page,) = inbox.at("/services/T0/B0/secret"), inbox.at("/v2/enqueue")
        (hook,), ((recipients, mail),) = inbox.at("/hook?token=a%2Bb"), mailbox.mails
        details = "\n".join(page["payload"]["custom_details"].values())
        title = f"orders: 2 partitions held in batch {batch}"
        assert [slack["text"], page["payload"]["summary"], hook["title"], mail["Subject"]] == [title] * 4
        for text in (
            slack["attachments"][0]["text"].replace("&gt;", ">"),
            details,
            hook["message"],
            mail.get_content(),
        ):
            assert "(amount > 0) does not hold in 1 of 1 row" in text
            assert f"wap rows orders {batch}" in text
        assert (page["routing_key"], page["event_action"]) == ("a" * 32, "trigger")
        assert (page["payload"]["severity"], page["payload"]["source"]) == ("error", "wap")
        assert (hook["alert"]["owner"], hook["alert"]["batch"], hook["type"]) == ("sales", batch, "failure")
        assert (recipients, mail.get_content_type()) == (["sales@example.com"], "text/plain")

        shop.table().override(batch, partition={"day": D2}, by="on-call", reason="refunds")

        assert inbox.at("/v2/enqueue")[1:] == [
            {"routing_key": "a" * 32, "event_action": "resolve", "dedup_key": page["dedup_key"]}
        ]
        assert "refunds" in inbox.at("/services/T0/B0/secret")[1]["attachments"][0]["text"]
        assert inbox.at("/hook?token=a%2Bb")[1]["alert"]["key"] == hook["alert"]["key"]
        assert [mail["Subject"] for _, mail in mailbox.mails[1:]] == [
            f"orders: resolved, batch {batch} is no longer held"
        ]


def test_alerts_are_routed_by_owner_and_severity(shop, inbox):
    shop.contract("refunds", rules=RULES, owner="Finance", severity="critical")
    shop.contract("notes", rules={"positive": {"check": "amount > 0", "on_fail": "warn"}})
    route(
        shop,
        everyone={"webhook": f"{inbox.url}/errors"},
        finance={"webhook": f"{inbox.url}/finance", "owners": "finance"},
        pager={"webhook": f"{inbox.url}/critical", "severity": "critical"},
        feed={"webhook": f"{inbox.url}/warnings", "severity": "warning"},
    )
    for table in ("orders", "refunds", "notes"):
        shop.send(orders({D1: [1]}, amount=-5), table)

    tables = {path: [post["alert"]["table"] for post in inbox.at(path)] for path, _, _ in inbox.posts}
    assert tables == {
        "/errors": ["orders", "refunds"],
        "/finance": ["refunds"],
        "/critical": ["refunds"],
        "/warnings": ["orders", "refunds", "notes"],
    }
    assert "does not hold" in inbox.at("/warnings")[-1]["message"]


def test_decisions_and_outside_changes_are_told_to_those_who_ask(shop, inbox):
    route(shop, hook={"webhook": f"{inbox.url}/hook", "severity": "info"})
    shop.send(orders({D1: [1], D2: [2], D3: [3]}))
    shop.send(orders({D1: [4]}))
    shop.table().rollback(partition={"day": D1}, by="on-call")
    DeltaTable(shop.location()).delete("id < 3")
    shop.wap("watch")

    assert told(inbox) == [
        (False, "orders: 1 partition rolled back by on-call"),
        (False, "orders: 2 signals withdrawn"),
    ]


def test_a_receiver_that_is_down_loses_nothing_and_blocks_no_publish(stored, inbox, caplog):
    stored.contract(rules=RULES)
    route(stored, hook={"webhook": f"{inbox.url}/hook?token=s3cret"})
    inbox.status = 503
    with caplog.at_level(logging.INFO):
        batch = stored.send(orders({D1: [1]}, amount=-5))["batch"]
        assert stored.send(orders({D1: [1]}))["partitions"][0]["published"]
    down = stored.wap("watch")

    assert (down.status, inbox.posts) == (3, [])
    assert "hook answered with the status 503" in down.json[0]["failures"][0]
    assert "status 503" in caplog.text and "s3cret" not in caplog.text + down.out + down.err

    inbox.status = 200
    with ThreadPoolExecutor(3) as pool:
        rounds = list(pool.map(lambda _: wap.open(stored.root).watch(), range(3)))

    assert sum(watched.sent for (watched,) in rounds) == 2
    assert told(inbox, "/hook?token=s3cret") == [
        (False, f"orders: 1 partition held in batch {batch}"),
        (True, f"orders: resolved, batch {batch} is no longer held"),
    ]


def test_a_receiver_that_hangs_is_left_to_watch_and_does_not_keep_the_others(shop, inbox, monkeypatch):
    monkeypatch.setattr("wap.reporting.receivers.services.TIMEOUT_SECONDS", 1.1)
    route(shop, hook={"webhook": f"{inbox.url}/hook"})
    inbox.answering.clear()
    shop.send(orders({D1: [1]}, amount=-5))
    inbox.answering.set()
    route(shop, hook={"webhook": f"{inbox.url}/hook"}, other={"webhook": f"{inbox.url}/other"})
    shop.send(orders({D2: [1]}))

    assert (len(inbox.at("/hook")), len(inbox.at("/other"))) == (0, 1)
    assert shop.wap("watch").json == [
        {"table": "orders", "held": 1, "late": 0, "repaired": 0, "sent": 1, "failures": []}
    ]


def test_a_new_receiver_hears_of_what_is_still_open_and_not_of_history(shop, inbox):
    shop.send(orders({D1: [1]}, amount=-5))
    shop.send(orders({D1: [1]}))
    batch = shop.send(orders({D2: [1]}, amount=-5))["batch"]
    shop.ledger("UPDATE events SET at = '2024-03-05 00:00:00'")
    route(shop, hook={"webhook": f"{inbox.url}/hook"})
    shop.wap("watch")

    assert told(inbox) == [(False, f"orders: 1 partition held in batch {batch}")]


def test_users_text_stays_text_and_sensitive_values_stay_out(shop, inbox):
    shop.contract(partition_by=["city"], columns={"pin": "bigint"}, sensitive=["pin"])
    route(shop, chat={"slack": f"{inbox.url}/slack"}, hook={"webhook": f"{inbox.url}/hook"})
    shop.wap("run", "orders", shop.file("a.csv", 'city,pin\n"<!channel> <https://a.test|b>\nBcc: x",73x19\n'))

    text = inbox.at("/slack")[0]["attachments"][0]["text"]
    assert "&lt;!channel&gt;" in text and "<" not in text and "\nBcc" not in text
    assert len(inbox.posts) == 2 and "73x19" not in str(inbox.posts)


@pytest.mark.parametrize(
    ("stated", "status", "says"),
    [
        ({"slack": "hooks.slack.test/s3cret"}, 2, "slack address of the receiver it is not valid"),
        ({"email": "s3cret@example.com"}, 2, "email address of the receiver it is not valid"),
        ({"apprise": "nothing://s3cret"}, 2, "apprise address of the receiver it is not valid"),
        ({"webhook": "${WAP_UNSET}"}, 2, "WAP_UNSET}, which is not set"),
        ({"webhook": ""}, 2, "address is empty"),
        ({"slack": "s3cret", "webhook": "s3cret"}, 2, "exactly one of"),
    ],
)
def test_a_wrong_receiver_is_named_without_its_secret(shop, stated, status, says):
    shop.send(orders({D1: [1]}, amount=-5))
    route(shop, it=stated)
    result = shop.wap("watch")

    assert (result.status, says in result.out, "s3cret" in result.out + result.err) == (status, True, False)


def test_what_is_late_alerts_once_and_is_resolved_when_it_comes(shop, inbox):
    shop.contract(partition_by=None, schedule="hourly", deadline="0")
    route(shop, hook={"webhook": f"{inbox.url}/hook"})
    shop.wap("watch")
    shop.wap("watch")
    shop.send(orders({D1: [1]}))

    assert told(inbox) == [(False, "orders: data late"), (True, "orders: resolved, what was late is no longer awaited")]


def test_a_day_that_never_comes_does_not_silence_the_next_outage(shop, inbox):
    shop.contract(schedule="daily")
    route(shop, hook={"webhook": f"{inbox.url}/hook"})

    def watch(day):
        watch_deadlines(shop.table()._context(), datetime(2024, 3, day, 2, tzinfo=UTC))

    shop.send(orders({D1: [1]}))
    watch(3)
    shop.send(orders({D3: [1]}))
    for day in (4, 5, 6):
        watch(day)
    shop.send(orders({D2: [1]}))

    keys = [(post["alert"]["key"], post["alert"]["resolved"]) for post in inbox.at("/hook")]
    assert [resolved for _, resolved in keys] == [False, False, True] and keys[0][0] == keys[2][0] != keys[1][0]


def test_an_alert_is_resolved_where_it_was_raised(shop, inbox):
    shop.contract(rules=RULES, owner="sales", severity="critical")
    hooks = {"webhook": f"{inbox.url}/hook", "owners": "sales", "severity": "critical"}
    route(shop, hook=hooks, other={"webhook": f"{inbox.url}/other", "owners": "finance"})
    shop.send(orders({D1: [1]}, amount=-5))
    shop.contract(rules=RULES, owner="finance")
    shop.send(orders({D1: [1]}))

    assert ([resolved for resolved, _ in told(inbox)], told(inbox, "/other")) == ([False, True], [])
