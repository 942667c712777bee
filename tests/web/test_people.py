"""Who is let in, who may decide, and whom a decision is credited to."""

import time

import pytest

import wap
from tests.playground import D1, orders
from tests.web.test_guard import SECRET, client
from tests.web.test_repairing import FIRST, words
from tests.web.world import PEOPLE, set_page
from wap.core.account import current_account
from wap.web.access import access_of

PROXY = {"header": "X-User", "secret": "the-secret-of-the-proxy", "sign_out": "/oauth2/sign_out"}


def test_signing_in_returns_to_the_link_within_the_page_and_signing_out_ends_the_session(embedded, monkeypatch):
    set_page(embedded, path="/wap/", people={"Ada": "${ADA}"})
    assert embedded.wap("signals", "orders").status == 0  # only the page needs the tokens
    monkeypatch.setenv("ADA", PEOPLE["Ada"])
    visitor, link = client(embedded, signed_in=False), "/tables/orders/incidents?closed&page=0"
    assert visitor.get(f"{link}&token={PEOPLE['Ada']}").headers["location"] == f"/wap{link}"
    assert visitor.post(f"/wap{link}&token=wrong", data={"token": PEOPLE["Ada"]}).headers["location"] == f"/wap{link}"
    set_page(embedded, people=PEOPLE)
    odd = {"//localhost/a": "/localhost/a", "/%5Clocalhost": "/%5Clocalhost", "/sign-in": "/"}
    for opened, back in odd.items():
        answer = client(embedded).post(f"http://localhost:8642{opened}", data={"token": PEOPLE["Ada"]})
        assert answer.headers["location"] == back
    set_page(embedded, path="/wap", people=PEOPLE)
    assert "<b>Ada</b>" in visitor.get("/wap").text
    ((name, cookie),) = visitor.cookies.items()

    def status(server, cookie):
        return server.get("/wap/", headers={"Cookie": f"{name}={cookie}"}).status_code

    restarted = client(embedded, signed_in=False)
    assert (status(restarted, cookie), status(restarted, f"9{cookie}")) == (200, 401)
    visitor.post("/wap/sign-out")
    assert (dict(visitor.cookies), status(visitor, cookie)) == ({}, 401)
    later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert status(restarted, cookie) == 401


def test_a_proxy_is_believed_only_with_its_secret_and_its_people_only_look_by_default(embedded):
    embedded.contract(key=["id"])
    embedded.send(orders({D1: [1, 1]}))
    named, secret = ("X-User", "Zoë".encode()), ("X-Wap-Proxy-Secret", PROXY["secret"])
    feedback = {"step": "feedback", "alarm": "true", "by": "Someone else"}
    assert client(embedded, signed_in=False).get("/", headers=[named, secret]).status_code == 401
    set_page(embedded, proxy=PROXY)
    visitor = client(embedded, signed_in=False)
    for headers in ([named], [named, (secret[0], "wrong")], [secret], [secret, ("X-User", "Ada"), named]):
        assert visitor.get("/", headers=headers).status_code == 401
    assert 'href="/oauth2/sign_out"' in visitor.get("/", headers=[named, secret]).text
    assert visitor.post(FIRST, data=feedback, headers=[named, secret]).status_code == 403
    set_page(embedded, proxy=PROXY, deciders="*")
    assert "The shared token only reads" in words(client(embedded).post(FIRST, data=feedback))
    assert "says Zoë" in words(client(embedded, signed_in=False).post(FIRST, data=feedback, headers=[named, secret]))


def test_settings_that_would_confuse_people_are_refused(embedded, monkeypatch):
    monkeypatch.setenv("WAP_TOKEN", SECRET)
    wrong = {
        "16 or more": {"people": {"Ada": "short"}},
        "UNSET_TOKEN": {"people": {"Ada": "${UNSET_TOKEN}"}},
        "are the same": {"people": {"Ada": SECRET}},
        "name of their own": {"people": {"Ada": PEOPLE["Ada"], "ADA": PEOPLE["Grace"]}},
        "Did you mean Grace": {"people": PEOPLE, "deciders": ["Grac"]},
        "is no path": {"path": "//wap"},
        "secret": {"proxy": {"header": "X-User"}},
    }
    for advice, settings in wrong.items():
        set_page(embedded, **settings)
        refused = embedded.wap("serve", "--port", 0)
        assert refused.status == 2 and advice in refused.err and SECRET not in refused.err
    monkeypatch.delenv("WAP_TOKEN")
    set_page(embedded, people=PEOPLE)
    assert access_of(wap.open(embedded.root).layout).shared is None


@pytest.mark.usefixtures("in_process")
def test_one_person_cannot_give_both_approvals(embedded, monkeypatch):
    embedded.contract(tier="gold", key=["id"])
    embedded.send(orders({D1: [*range(50), 0]}))
    own = current_account()
    (plan,) = embedded.wap("repair", "orders", "--by", "first").json["repairs"]
    monkeypatch.setenv("USER", "second")
    monkeypatch.setenv("LOGNAME", "second")
    second, approval = embedded.wap("repair", "orders", "--by", "second"), {"step": "approve", "plan": plan["plan"]}
    assert second.status == 2 and f"The account {own} has approved plan {plan['plan']} already, as first" in second.err
    assert "needs two people" in words(client(embedded).post(FIRST, data=approval | {"by": "second"}))
    assert embedded.published() == []

    set_page(embedded, people=PEOPLE)
    client(embedded, token=PEOPLE["Grace"]).post(FIRST, data=approval | {"by": "second"})
    (decision,) = embedded.wap("explain", "orders", 1).json[0]["decisions"]
    assert (decision["accounts"], len(embedded.published())) == ({"first": own, "Grace": "Grace"}, 50)
