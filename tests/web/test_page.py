"""The page and the saved report, in Chromium, against a real `wap serve`."""

import re
import shlex
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urljoin

import httpx
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from tests.playground import D1, D2, D3, orders
from tests.web.world import (
    COLUMN,
    GAP,
    HALVED,
    HELD,
    KEY,
    MARKUP,
    OVERRIDDEN,
    OWNER,
    SECRETS,
    VALUE,
    WARNED,
    serving,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("page")]
expect.set_options(timeout=30_000)


def row_of(page, table):
    return page.locator("tbody").filter(has=page.get_by_role("rowheader", name=table, exact=True))


def squares(page):
    return page.locator(".calendar .square").evaluate_all("all => all.map(each => each.ariaLabel)")


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def ask(page, table, sql, questions=""):
    page.goto(f"/tables/{table}/ask")
    page.get_by_label("Query").fill(sql)
    page.get_by_label("Questions").fill(questions)
    press(page, "Run")


def everything_of(server, table):
    """Each view that links lead to from the table's own, by its address."""
    found, waiting = {}, ["/", "/incidents", "/incidents?closed", f"/tables/{table}"]
    with httpx.Client(base_url=server.url, headers=server.headers_of("Ada"), timeout=90, trust_env=False) as client:
        while waiting:
            if (address := waiting.pop()) not in found:
                response = client.get(address)
                assert response.status_code == 200, address
                found[address] = response.text
                links = (
                    urljoin(server.url + address, href.replace("&amp;", "&")).removeprefix(server.url)
                    for href in re.findall('href="([^"]*)"', found[address])
                )
                waiting += [link for link in links if re.match(rf"/tables/{table}\b", link)]
    return found


def command_for(page, purpose):
    """The arguments of a command that the view shows."""
    return shlex.split(page.locator(f".commands dt:text-is('{purpose}') + dd").inner_text())[1:]


def open_day(page, table, day):
    page.goto(f"/tables/{table}")
    page.get_by_label(f"day={day}").click()


def confirm(page, action, reason):
    page.get_by_label("Reason").fill(reason)
    press(page, action)


def saved(world, page, *arguments):
    file = world.root / "report.html"
    assert world.wap("report", *arguments, "--out", file).status == 0
    page.goto(file.as_uri())
    return file.read_text()


@pytest.fixture(scope="module")
def watched(server):
    """Once the first round has reached the last table that it has something to say of."""
    deadline = time.monotonic() + 240
    address = f"{server.url}/tables/sales/incidents"
    while "was due by" not in httpx.get(address, headers=server.headers_of("Ada"), timeout=90, trust_env=False).text:
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_all_tables_show_at_a_glance_and_a_fault_stays_with_its_table(page, watched):
    page.goto("/")
    cells = row_of(page, "sales").locator("td").all_text_contents()
    assert (cells[1:3], cells[4], "".join(cells[6].split())) == (["finance", "day=2024-02-09"], "2", "L" * 21)
    assert cells[5].endswith("+")
    expect(row_of(page, "gone").locator(".verdict")).to_have_text("Unknown")
    expect(row_of(page, "broken")).to_contain_text("unknown key rulez")
    expect(row_of(page, "gone")).to_contain_text("there is no table at")
    expect(row_of(page, "orders")).to_contain_text("nothing yet")
    assert page.locator(".error").count() == 2
    assert page.goto("/tables/broken/metrics").status == 503
    expect(page.locator(".error")).to_contain_text("unknown key rulez")
    for view in ("", "/metrics", "/quality"):
        page.goto(f"/tables/orders{view}")
        expect(page.locator(".empty")).to_contain_text("wap run orders SOURCE")


def test_the_calendar_tells_each_state_by_a_sign(page, watched):
    page.goto("/tables/sales")
    days = {"2024-01-01": "pass", WARNED: "warn", GAP: "missing", OVERRIDDEN: "overridden", HELD: "held"}
    signs = [page.get_by_label(f"day={day}: {state}").inner_text() for day, state in days.items()]
    assert signs == ["✓", "!", "?", "O", "✕"]
    page.locator(".calendar tbody tr").first.locator(".late").last.click()
    expect(page.locator(".commands")).to_contain_text("wap dismiss sales")
    page.get_by_role("link", name=re.compile(r"Incident \d")).click()
    expect(page.locator(".causes")).to_contain_text("and nothing has been published")


def test_hours_regions_months_and_whole_tables_each_get_a_fitting_layout(page):
    page.goto("/tables/clicks")
    assert page.locator(".calendar thead th").count() == 24
    assert squares(page)[1:3] == [
        "2024-03-01 10:00: 1 of 2 partitions held",
        "2024-03-01 11:00: 2 of 2 partitions missing",
    ]
    page.get_by_label("Series").select_option(label="region=us")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".calendar .square")).to_have_text(["✓", "✕", "?", "?"])
    page.goto("/tables/clicks")
    page.locator(".calendar .held").click()
    expect(page.locator(".list .badge")).to_have_text(["✓pass", "✕held"])
    page.goto("/tables/budget")
    assert squares(page) == [
        f"month={m}" for m in ("2024-01: missing", "2024-02: adopted", "2023-11: adopted", "2023-12: adopted")
    ]
    page.goto("/tables/shops")
    expect(page.locator(".list .badge")).to_have_text(["✕held", "✓pass"])


def test_a_partition_shows_its_checks_rows_past_and_commands_that_work(page, world):
    page.goto("/tables/sales")
    page.get_by_label(f"day={HELD}").click()
    expect(page.locator(".checks").first).to_contain_text("(amount > 0) does not hold in 1 of")
    expect(page.locator(".suspect")).to_have_text("-12.5")
    command = page.locator(".commands code").first.inner_text()
    assert [each["row"]["amount"] for each in world.wap(*shlex.split(command)[1:]).json] == [-12.5]
    page.goto("/tables/sales/incidents?closed")
    page.get_by_role("link", name=f"day={OVERRIDDEN}").click()
    expect(page.get_by_role("row").filter(has_text="published")).to_contain_text(
        re.compile(r"Ada \(account .+\): A ref")
    )


def test_an_anomaly_leads_to_a_chart_with_the_range_that_the_audit_expected(page):
    page.goto("/tables/sales")
    page.get_by_label(f"day={HALVED}").click()
    check = page.locator(".checks tr").filter(has_text="the row count is")
    seen, expected = re.search(r"is (\d+);.* suggest (\d+ to \d+)", check.inner_text()).groups()
    check.get_by_role("link", name="Chart").click()
    chart = page.get_by_role("group", name="row count")
    expect(chart.locator(".is-held title").last).to_have_text(f"{HALVED}: {seen}, expected {expected}")
    assert chart.locator(".band").bounding_box()["height"] > 0


def test_the_dimensions_follow_the_checks_and_profiles(page):
    page.goto("/tables/shops/quality")
    titles = page.get_by_role("group", name="uniqueness").locator("title")
    expect(titles).to_have_text([re.compile(": 100%$"), re.compile(r": 33.3% \(key on id\)$")])
    expect(page.locator("figure").last).to_contain_text("needs a schedule")
    page.goto("/tables/quoted/quality")
    expect(page.get_by_role("group", name="completeness").locator("title")).to_contain_text("50% (cells that")


def test_a_query_comes_with_its_alerts_every_digit_and_a_limit_of_rows(page):
    long = {"1234567890123.25": "DOUBLE", "123456789012345678": "BIGINT", "1234567890123456789.01": "DECIMAL(30,2)"}
    numbers = ", ".join(f"CAST('{text}' AS {type_}) AS n{len(text)}" for text, type_ in long.items())
    ask(page, "sales", f"SELECT {numbers}, id, avg(tip) AS tip FROM sales GROUP BY id, shop", "completeness over 90%")
    assert page.locator("#answer tbody tr").first.locator("td").all_inner_texts()[:3] == list(long)
    expect(page.locator(".alert").last).to_contain_text(
        re.compile(r"completeness 75.*tip is missing.*90% is wanted", re.S)
    )
    expect(page.locator(".notice").filter(has_text="Held")).to_contain_text(f"day={HELD}")
    expect(page.get_by_role("heading", name="Answer")).to_contain_text("the first 200 rows")
    assert page.locator("#answer tbody tr").count() == 200


def test_a_refresh_brings_news_and_keeps_what_was_typed(page, world):
    page.clock.install()
    page.goto("/")
    page.get_by_role("searchbox").fill("fresh")
    expect(row_of(page, "sales")).to_have_count(0)
    world.contract("fresh")
    world.send(orders({D1: [1]}), "fresh")
    page.clock.fast_forward(31_000)
    expect(page.locator("tbody:visible th")).to_have_text(["fresh"])
    expect(page.get_by_role("searchbox")).to_have_value("fresh")
    page.route("**/*", lambda route: route.abort())
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("status")).to_contain_text("No answer from the server")


def test_markup_stays_text(page, server, world):
    for table in ("markup", "quoted"):
        assert [address for address, html in everything_of(server, table).items() if "<img" in html] == []
    page.goto("/tables/markup")
    page.get_by_role("link", name=KEY).click()
    for text in (f"kind={KEY}", COLUMN, VALUE, OWNER):
        expect(page.locator("main")).to_contain_text(text)
    command = page.locator(".commands code").first.inner_text()
    assert world.wap(*shlex.split(command)[1:]).json[0]["row"][COLUMN] == VALUE
    page.goto("/tables/quoted/metrics")
    page.get_by_role("link", name=COLUMN).click()
    expect(page.locator("figcaption").first).to_contain_text(COLUMN)
    ask(page, "quoted", sql := f"SELECT `{COLUMN}`, '</textarea><img>' AS `<img>` FROM quoted", "")
    expect(page.locator("#answer")).to_contain_text(VALUE)
    expect(page.get_by_label("Query")).to_have_value(sql)
    assert page.locator("img").count() == 0
    assert "<img" not in saved(world, page, "markup")
    expect(page.locator(".suspect")).to_have_text(VALUE)


@pytest.mark.parametrize("table", ["staff", "patients"], ids=["sensitive from the start", "marked after its audit"])
def test_sensitive_values_appear_nowhere(page, server, world, table):
    views = everything_of(server, table)
    assert any("column=pay" in address for address in views) and any("/incidents/" in address for address in views)
    (batch,) = world.ledger(f"SELECT id FROM batches WHERE table_name = '{table}'")
    views |= {"report": saved(world, page, table), "batch": saved(world, page, table, *batch)}
    assert "(id &gt; 0) does not hold" in views["report"]
    ask(page, table, f"SELECT * FROM {table}")
    expect(page.locator("#answer")).to_contain_text("[sensitive]")
    views["answer"] = page.content()
    assert [(name, secret) for name, html in views.items() for secret in SECRETS if secret in html] == []


def test_two_people_take_a_held_gold_partition_from_its_preview_to_its_signal(page, server, world):
    def is_discreet():
        return page.locator("img").count() == 0 and not any(secret in page.content() for secret in SECRETS)

    rows = {"day": [D1] * 40, "id": range(40), "name": ["SECRET"] * 40, "pay": [777001] * 40, "note": [MARKUP] * 40}
    world.contract("wages", columns=None, key=["id"], tier="gold", sensitive=["name", "pay"], consumers=[MARKUP])
    world.send(pa.concat_tables([pa.table(rows)] * 2), "wages", code=MARKUP)
    (incident,) = (wages := world.table("wages")).incidents()
    page.clock.install()
    page.goto(address := f"/tables/wages/incidents/{incident.id}")
    expect(page.locator(".causes li").first).to_contain_text(re.compile(r"duplicates.*\d+% likely", re.S))
    press(page, "Preview repair")
    expect(page.locator(".plan")).to_contain_text(re.compile("Takes out 40 rows.*Takes 2 approvals", re.S))
    expect(page.locator(".examples tbody tr").first).to_contain_text(f"[sensitive][sensitive]{MARKUP}")
    assert is_discreet() and wages.explain()[0].decisions == []

    with page.expect_response(re.compile(address)):
        page.clock.fast_forward(31_000)  # a refresh leaves the preview
    press(page, "Approve")
    expect(page.locator(".plan")).to_contain_text("waiting for a second person")
    assert is_discreet() and world.published("wages") == []

    assert page.get_by_role("button", name="Approve").count() == 0
    (plan,) = wages.explain()[0].decisions
    server.sign_in(page, "Grace")
    page.request.post(server.url + address, form={"step": "approve", "plan": plan.id}, timeout=300_000)
    page.goto(address)
    expect(page.locator("#decisions tbody")).to_contain_text("Ada and Grace")
    expect(page.locator("h2 .badge")).to_have_text("Rrepaired")
    assert is_discreet() and [signal.rows for signal in wages.signals()] == [40]

    page.get_by_label("Alarm").select_option("true")
    press(page, "Send feedback")
    server.sign_in(page, "Ada")
    page.goto(address)
    page.get_by_label("Cause").select_option("right")
    press(page, "Send feedback")
    credited = ["It was a true alarm, says Grace", "The cause was duplicates, says Ada"]
    expect(page.locator("#feedback .facts span")).to_have_text(credited)
    page.get_by_role("link", name="Scorecard").click()
    expect(page.locator(".playbooks tbody td")).to_have_text(["deduplicate", "1", "0", "no"])
    expect(page.locator(".figures")).to_contain_text("0%false alarms")
    page.get_by_role("link", name="Partitions").click()
    page.get_by_label(f"day={D1}: repaired").click()
    expect(page.locator("main")).to_contain_text(f"Repaired in incident {incident.id}")


def test_a_person_overrides_rolls_back_and_discards_after_seeing_what_changes(page, server, world):
    world.contract("stock", rules={"paid": "amount > 0"})
    world.contract("stock_value", upstream=["stock"], consumers=["the auditors"])
    stock, first = world.table("stock"), world.send(orders({D1: [1]}), "stock")["batch"]
    bad = world.send(orders({D1: [2, 3], D2: [4]}, amount=-1), "stock")["batch"]
    world.contract("stock", rules={"paid": "amount > 0", "early": "id < 3"})  # so the server's engine audits again
    address = f"/tables/stock/incidents/{stock.incidents()[0].id}"
    server.sign_in(page, "Vera")
    page.goto(address)
    expect(page.locator(".readers")).to_have_text(f"Readers still get its earlier rows: 1 row from batch {first}.")
    expect(page.locator(".choices")).to_have_text("Vera is not among the page's deciders, which conf/wap.yml lists.")

    server.sign_in(page, "Ada")
    page.goto(address)
    press(page, "Override…")
    expect(page.locator("h2")).to_have_text(f"Override day={D1} of batch {bad}")
    expect(page.locator("#effects td")).to_contain_text([f"day={D1}", f"1 row {first}", f"2 rows {bad}", "early: "])
    assert world.ids("stock") == {D1: [1]}
    confirm(page, "Override", MARKUP)
    assert (world.ids("stock"), stock.signals()[0].overridden_by) == ({D1: [2, 3]}, "Ada")

    world.table("stock_value").run(stock.read(day=D1))
    server.sign_in(page, "Grace")
    open_day(page, "stock", D1)
    expect(page.locator(".fate")).to_contain_text(re.compile(f"Overridden by Ada at .*: {re.escape(MARKUP)}"))
    press(page, "Roll back…")
    expect(page.locator("#downstream dd")).to_contain_text([f"loses 1 signal day={D1}", "the auditors"])
    confirm(page, "Roll back", "They were no refunds")
    assert (world.ids("stock"), world.signals("stock_value")) == ({D1: [1]}, {})

    page.goto(f"/?day={D1}")
    expect(row_of(page, "stock_value")).to_contain_text(re.compile("Not safe.*must be built again", re.S))

    open_day(page, "stock", D2)
    press(page, "Discard…")
    confirm(page, "Discard", "A bad export")
    page.get_by_role("link", name="Back to the partition").click()
    expect(page.locator("h2 .badge")).to_have_text("Ddiscarded")
    expect(page.locator(".fate")).to_contain_text(re.compile(f"{bad} was discarded by Grace at .*: A bad export"))
    decided = [(each.event, each.by, each.account) for each in stock.history() if each.by]
    assert decided == [("published", "Ada", "Ada"), ("rolled_back", "Grace", "Grace"), ("discarded", "Grace", "Grace")]
    page.goto("/tables/stock/incidents?closed")
    expect(page.locator(".incidents .badge")).to_have_text(["Ddiscarded", "Ooverridden"])
    expect(page.locator(".ending").first).to_have_text("Grace discarded it: A bad export")


def test_the_commands_that_a_day_shows_act_on_that_day_alone(page, world):
    world.contract("visits")
    world.send(orders({D1: [0]}), "visits")
    batch = world.send(orders({D1: [1], D2: [2], D3: [3]}), "visits")["batch"]
    world.table("visits").rollback(batch=batch)
    open_day(page, "visits", D1)
    world.wap(*command_for(page, "Take it back"))
    open_day(page, "visits", D2)
    assert world.wap(*command_for(page, "Publish it")).status == 0
    assert world.ids("visits") == {D2: [2]}


def test_the_first_screen_tells_whether_yesterday_is_safe_and_on_what(page, world):
    days = [datetime.now(UTC).date() - timedelta(back) for back in range(1, 5)]
    world.contract("tills", mode="append", rules={"paid": "amount > 0"})
    world.contract("takings", upstream=["tills"], key=["id"])
    world.contract("payouts", schedule="daily", deadline="0s")
    world.send(orders({days[0]: [1, 2]}), "tills")
    refund = world.send(orders({days[0]: [3]}, amount=-1), "tills", complete=True)["batch"]
    world.table("tills").override(refund, partition={"day": days[0]}, by="Ada", reason="A refund")
    world.table("takings").run(world.table("tills").read(day=days[0]))
    world.send(orders({days[3]: [1]}), "payouts")
    page.goto("/")
    tills, takings, payouts = (row_of(page, table) for table in ("tills", "takings", "payouts"))
    expect(tills).to_contain_text(re.compile(r"caveat.*overridden by Ada \(A refund\).*3 rows from 2 batches", re.S))
    expect(takings.locator(".verdict")).to_have_text(["Safe", "Safe, with a caveat"])
    expect(takings).to_contain_text(re.compile(r"3 rows from batch .* \d checks passed.*Made from\s+tills", re.S))
    expect(payouts).to_contain_text(re.compile(f"Not safe.*day={days[0]} is late", re.S))
    expect(payouts.locator(".square, .count")).to_have_text(["3", "✓", "L", "L", "L"])
    tills.locator(".verdict").click()
    expect(page.locator("h2 + .facts")).to_contain_text("3 rows in all, from 2 batches")
    page.goto("/tables/tills/quality")
    expect(page.get_by_role("group", name="accuracy").locator("title")).to_contain_text("66.7%")
    page.goto("/tables/payouts")
    assert sorted(squares(page))[1:] == [f"day={day}: late" for day in days[2::-1]]
    page.get_by_label(f"day={days[2]}").click()
    expect(page.locator(".readers")).to_have_text("Readers get no rows of it.")


def test_a_column_that_the_newest_batch_lacks_has_its_chart(page, world):
    world.contract("notes", columns=None, anomalies=True)
    world.send(pa.table({"day": [D1, D2], "id": [1, 2], "stars": [4, 5]}), "notes")
    world.send(pa.table({"day": [D3], "id": [3]}), "notes")
    page.goto("/tables/notes/metrics")
    page.get_by_role("link", name="stars").click()
    expect(page.locator(".notice")).to_have_text("1 of these 3 partitions does not have stars.")
    expect(page.locator("figure").filter(has=page.locator(f"title:text('{D2}: 5')")).first).to_be_visible()


def test_no_view_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    views = ("", "/metrics?column=amount", "/quality", "/scorecard", "/ask", "/incidents/2")
    others = ("/", "/incidents", "/incidents?closed", "/tables/clicks", "/tables/shops", "/tables/markup")
    for address in (*others, *(f"/tables/sales{view}" for view in views)):
        assert page.goto(address).ok
        # Only rows of data may scroll sideways.
        parts = page.locator("html, .tabs, .scroll:not(:has(.data))")
        assert parts.evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth).length") == 0, address


def test_a_saved_report_needs_nothing_else(page, world):
    (batch,) = world.ledger("SELECT id FROM batches WHERE table_name = 'sales'")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    saved(world, page, "sales", *batch)
    page.get_by_label(f"day={HELD}: held").click()
    expect(page.locator("section:target .suspect")).to_have_text("-12.5")
    expect(page.get_by_label(f"day={OVERRIDDEN}: overridden")).to_be_visible()
    expect(page.locator(".calendar .square").first).to_have_css("display", "grid")
    assert page.locator("script, a[href]:not([href^='#'])").count() == 0
    assert requests == [(world.root / "report.html").as_uri()]


def test_it_is_dark_where_the_system_is(page):
    page.goto("/")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 28)")


def test_wrong_addresses_and_a_taken_port_are_explained(page, server, world):
    wrong = {
        "/tables/sale": (404, "Did you mean sales?"),
        "/tables/sales/incidents/99999999999999999999": (404, "has no incident"),
        "/tables/sales/partition?key=[1]": (400, "names no partition"),
        "/tables/sales/partition?" + urlencode({"key": '{"day": "1999-01-01"}'}): (404, "no audit of day=1999"),
        "/tables/sales/metrics?column=amont": (400, "Did you mean amount?"),
        "/tables/sales/period?first=x&last=y": (400, "names no period"),
        "/incidents?page=-1": (400, "not a page"),
        "/nowhere": (404, "no page at this address"),
    }
    for address, (status, words) in wrong.items():
        response = page.request.get(server.url + address)
        assert (response.status, words in response.text()) == (status, True), address
    refused = world.wap("serve", "--port", server.port)
    assert refused.status == 2 and f"Port {server.port} of 127.0.0.1 is in use" in refused.err


def test_with_a_token_a_browser_signs_in_once_and_no_watch_opens_no_incident(browser, embedded):
    page = browser.new_page()
    embedded.contract(schedule="daily")
    embedded.contract("unreachable", location="${WAP_TEST_UNSET}")
    embedded.send(orders({D1: [1]}))
    token = "a-token-for-this-test"
    with serving(embedded.root, "--no-watch", "--read-only", token=token) as guarded:
        assert page.goto(link := f"{guarded.url}/?day=2024-03-01").status == 401
        for typed in ("a-wrong-token", token):
            page.get_by_label("Token").fill(typed)
            with page.expect_navigation():
                page.get_by_role("button").click()
            assert page.get_by_text("That is not the token").count() == (typed != token)
        assert (page.url, page.evaluate("document.cookie")) == (link, "")
        refused = page.request.post(f"{guarded.url}/tables/orders/incidents/1", form={"step": "approve"})
        assert refused.status == 403 and "read-only" in refused.text()
        deadline = time.monotonic() + 240
        while not page.locator(".error").count():  # until the round has passed both tables
            assert time.monotonic() < deadline
            page.wait_for_timeout(200)
            page.reload()
        press(page, "Sign out")
        assert page.goto(link).status == 401
    assert embedded.ledger("SELECT * FROM incidents") == []
    assert token not in (embedded.root / f"serve-{guarded.port}.log").read_text()
