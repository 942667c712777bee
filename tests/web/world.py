"""A project with a table of each shape, and a partition in each state."""

import json
import os
import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
from deltalake import write_deltalake

import wap
from tests.playground import D1, D2, D3, orders
from tests.services.process import HOST, Server, free_ports, listens
from wap.adapters.storage import store
from wap.core.contract.documents import parse_yaml

TOKEN = "the-token-of-the-test-server"
PEOPLE = {name: f"the-token-of-{name}-alone" for name in ("Ada", "Grace", "Vera")}  # Vera only looks
FIRST = date(2024, 1, 1)
WARNED, GAP, OVERRIDDEN, HELD, HALVED = (FIRST + timedelta(day) for day in (3, 5, 8, 11, 38))
MARKUP = '"><img src=/injected onerror=alert(1)>'
COLUMN, KEY, VALUE, OWNER = (f"{word}{MARKUP}" for word in ("column", "key", "value", "owner"))
SECRETS = ("SECRET", "777001", "777,001", "7.77e")  # in a text and in a number, however it is spelt


def sales(days):
    tables = []
    for day in days:
        dice = np.random.default_rng(day.toordinal())
        size = int(dice.normal(200, 4)) // (2 if day == HALVED else 1)
        amount = dice.normal(50, 5, size).round(2)
        amount[0] = {WARNED: 99, OVERRIDDEN: -3, HELD: -12.5}.get(day, amount[0])
        columns = {"id": dice.permutation(size), "amount": amount, "shop": dice.choice(["north", "south"], size)}
        tip = pa.array(dice.normal(5, 1, size).round(2), mask=np.arange(size) % 4 == 3)
        tables.append(pa.table({"day": pa.repeat(day, size), **columns, "tip": tip}))
    return pa.concat_tables(tables)


def people():
    """The third day breaks a rule on each column, and a check that quotes what it finds."""
    names = ["SECRET-a", "SECRET-b", "SECRET-too-long"]
    return pa.table({"day": [D1, D2, D3], "id": [1, 2, -3], "name": names, "pay": [777001, 777001, 7770019]})


def build(play):
    def contract(table, **stated):
        play.contract(table, **{"columns": None, **stated})

    rules = {"paid": "amount > 0", "modest": {"check": "amount < 90", "on_fail": "warn"}}
    contract("sales", anomalies=True, key=["id"], rules=rules, owner="finance", schedule="daily")
    batch = play.send(sales(day for n in range(40) if (day := FIRST + timedelta(n)) != GAP), "sales")["batch"]
    play.table("sales").override(batch, partition={"day": OVERRIDDEN}, by="Ada", reason="A refund")

    contract("clicks", partition_by=["hour", "region"], rules={"counted": "n > 0"})
    hours = [datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (9, 9, 10, 10, 12)]
    play.send(pa.table({"hour": hours, "region": ["eu", "us", "eu", "us", "eu"], "n": [1, 2, 3, 0, 5]}), "clicks")

    contract("budget", partition_by=["month"])
    months = pa.table({"month": ["2023-11", "2023-12", "2024-02"], "total": [1, 2, 3]})
    write_deltalake(play.location("budget"), months, partition_by=["month"])
    play.table("budget").adopt()

    contract("shops", partition_by=None, key=["id"])
    for ids in ([1, 2], [1, 2, 2]):
        play.send(pa.table({"id": ids}), "shops")

    contract("markup", partition_by=["kind"], owner=OWNER, rules={"brief": f"length(`{COLUMN}`) < 3"})
    play.send(pa.table({"kind": [KEY, "plain"], COLUMN: [VALUE, "ok"]}), "markup")
    contract("quoted", partition_by=None, owner=OWNER)
    play.send(pa.table({COLUMN: [VALUE, None]}), "quoted")

    play.suite(("expect_column_max_to_be_between", {"column": "pay", "max_value": 1_000_000}), name="pay")
    # The last rule cannot run, and its error quotes the value.
    checked = {"suites": ["pay"], "rules": {"known": "id > 0", "brief": "length(name) < 9"}}
    checked["rules"]["sums"] = "CASE WHEN id < 0 THEN CAST(name AS INT) ELSE 1 END > 0"
    for table, at_first in (("staff", ["name", "pay"]), ("patients", None)):
        contract(table, **checked, sensitive=at_first)
        play.send(people(), table)
        stored = str(play.ledger(f"SELECT checks, profile FROM verdicts WHERE table_name = '{table}'"))
        assert ("SECRET" in stored and "777001" in stored) == (at_first is None)  # until a watch scrubs them
        contract(table, **checked, sensitive=["name", "pay"])

    contract("broken")
    play.send(orders({D1: [1]}), "broken")
    play.file("signal_tables/broken.yml", "partition_by: [day]\nrulez: {}\n")
    contract("gone")
    play.send(orders({D1: [1]}), "gone")
    store(gone := wap.open(play.root).table("gone").location).remove(gone)
    return play


def set_page(play, **settings):
    file = play.root / "conf/wap.yml"
    file.write_text(json.dumps(parse_yaml(file.read_text(), file) | {"page": settings}))


def serving(root, *options, token=TOKEN):
    """An empty `token` has wap make one."""
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "wap", "serve", "--project", root, "--port", port, *options]
    server = Server(command, root / f"serve-{port}.log", lambda: listens(port), env={**os.environ, "WAP_TOKEN": token})
    server.url, server.port = f"http://{HOST}:{port}", port
    return server
