"""On loopback too, the page answers only to those who have its token."""

import re

import httpx
import pytest

from tests.playground import D1, D2, orders
from tests.web.world import serving


@pytest.mark.slow
def test_with_no_options_the_page_needs_the_token_in_the_link_that_it_prints(embedded):
    embedded.contract(tier="gold", key=["id"])
    embedded.send(orders({D2: [987654]}))
    embedded.send(orders({D1: [*range(50), 0]}))
    ask, incident, query = "/tables/orders/ask", "/tables/orders/incidents/1", {"sql": "SELECT * FROM orders"}

    with (
        serving(embedded.root, token="") as server,
        httpx.Client(base_url=server.url, timeout=90, trust_env=False) as visitor,
    ):
        refused = [visitor.get(address) for address in ("/", "/metrics", "/tables/orders", incident)]
        refused.append(visitor.post(ask, data=query))
        refused += [visitor.post(incident, data={"step": "approve", "by": name}) for name in ("first", "second")]
        link = re.search(r"Serving at (\S+\?token=\S+)", (embedded.root / f"serve-{server.port}.log").read_text())
        admitted = [visitor.get(link[1], follow_redirects=True), visitor.post(ask, data=query)]

    assert [response.status_code for response in refused] == [401] * 7
    assert not any("orders" in response.text or "987654" in response.text for response in refused)
    assert (list(embedded.signals()), embedded.ids()) == (["2024-03-02"], {D2: [987654]})
    assert [response.status_code for response in admitted] == [200, 200]
    assert "987654" in admitted[1].text.replace(",", "")
