import json
import shlex

import pytest

import wap

pytestmark = pytest.mark.slow


def test_the_demo_holds_the_blizzard_and_its_next_commands_work(checkout):
    shown = checkout.call("python", "examples/demo.py").stdout

    assert "335,813 rows in 364 days" in shown
    assert "HELD day=2013-02-08  departed:" in shown
    assert "HELD day=2013-02-09  departed:" in shown
    assert 'read(day="2013-02-07")  932 flights' in shown
    assert 'read(day="2013-02-08")  refused' in shown
    repair = shown.partition("   HELD day=2013-10-15")[2]
    assert repair.index("refused") < repair.index("divide air_time by 60") < repair.index("963 flights")

    published = checkout.rows_by_day()
    held = {i["key"]["day"] for i in json.loads(checkout.call("wap", "incidents", "flights", "--json").stdout)}
    landed = {file.stem: len(file.read_text().splitlines()) - 1 for file in checkout.root.glob("examples/data/*/*.csv")}
    assert published == {day: rows for day, rows in landed.items() if day not in held}
    assert len(published) > 300

    assert "HELD day=2013-10-15" not in checkout.call("python", "examples/demo.py").stdout
    assert checkout.rows_by_day() == published

    for line in shown.splitlines():
        if line.startswith("   wap ") and "serve" not in line:  # which has tests of its own, and does not end
            checkout.call(*shlex.split(line))
    assert checkout.rows_by_day() == {**published, "2013-02-08": 930}

    flights = wap.open(checkout.root).table("flights")
    (storm,) = (each for each in flights.incidents() if str(each.key) == "day=2013-02-09")
    flights.override(storm.batch, partition={"day": "2013-02-09"}, by="on-call", reason="the blizzard's second day")
    delay, distance = (
        flights.ask(f"SELECT avg({column}) FROM flights WHERE day = '2013-02-09'").alerts
        for column in ("dep_delay", "distance")
    )
    assert ([(a.dimension, a.column, round(a.observed, 2)) for a in delay], distance) == (
        [("completeness", "dep_delay", 0.43)],
        [],
    )
    assert delay[0].bias[0].low < 0 < delay[0].bias[0].answer < 100 < delay[0].bias[0].high
