"""The docs' examples, on a small shop. Those that start Spark or Airflow by a command are in tests/examples."""

import json
import re
import shlex
import shutil
from collections import defaultdict
from datetime import date
from pathlib import Path
from textwrap import indent

import pytest
from deltalake import write_deltalake

import wap
from tests.docs.pages import blocks
from tests.examples.checkout import Checkout
from tests.playground import D1, D2, D3, Playground, orders
from wap.core.contract.documents import parse_document
from wap.core.contract.model import Contract
from wap.core.contract.project import Settings
from wap.features.incidents.policy import Policy
from wap.recipe import Recipe

ODCS = (
    "apiVersion: v3.0.0\nkind: DataContract\nschema: [{name: orders, properties: [{name: id, logicalType: integer}]}]"
)
HISTORY = "day,id,zip,amount\n2024-03-05,1,10001,5\n"


def _commands():
    """By page. A server would not end."""
    found = defaultdict(list)
    for page, text in blocks("sh"):
        for line in re.findall(r"(?m)^wap (?!serve|init)[^>#\n]*", text):
            found[page].append(line)
    return found


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Orders has 1 February and 1 March published, and 2 March held for rows that were sent twice."""
    play = Playground(tmp_path_factory.mktemp("shop"))
    for table in ("orders", "items", "flights", "beers", "reports", "airlines"):
        play.contract(table, key=["id"])
    play.contract("events", mode="append")
    for name in ("orders", "items", "beers", "last_hour", "examples/data/airlines"):
        play.csv(orders({D3: [1, 2]}), f"{name}.csv")
    play.file("history/a.csv", HISTORY)
    play.file("orders.odcs.yaml", ODCS)
    shutil.copy(play.root / "signal_tables/orders.yml", play.root / "draft.yml")
    for table in ("orders", "flights", "reports", "events"):
        play.send(orders({date(2024, 2, 1): [1], D1: [1, 2]}), table)
    play.send(orders({D1: [1, 2, 3], D2: [*range(20)] * 2}))
    play.send(orders({D1: [1, 2]}).rename_columns(["day", "id", "zip", "amounts"]), "reports")
    return play.root


@pytest.fixture
def shop(opened, tmp_path, monkeypatch):
    play = Playground(tmp_path)
    shutil.copytree(opened, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return play


def _prepare(shop, page):
    if page in ("odcs", "suggest"):
        (shop.root / "signal_tables/orders.yml").unlink()
    if page == "first-day":
        write_deltalake(shop.root / "lake", orders({D1: [1]}), partition_by=["day"])
        shutil.rmtree(shop.root / "warehouse")
        shop.contract(location="lake")
        shutil.copy(shop.root / "signal_tables/orders.yml", shop.root / "draft.yml")


def _filled(shop, line):
    """With this shop's ids in place of the example's."""
    if "publish-group" in line:
        return re.sub(r"(\w+)=BATCH", lambda found: f"{found[1]}={shop.table(found[1]).write('items.csv')}", line)
    if "--plan" in line:
        return re.sub(r"--plan \w+", f"--plan {shop.table().repair(dry_run=True).preview}", line)
    line = line.replace("feedback orders 12", "feedback orders 1")
    return line.replace("BATCH", shop.signals()[str(D3)]["batch"]) if "BATCH" in line else line


@pytest.mark.parametrize(("page", "lines"), _commands().items(), ids=_commands())
def test_the_commands_of_a_page_run_in_their_order(shop, page, lines):
    _prepare(shop, page)
    for line in lines:
        done = shop.wap(*shlex.split(_filled(shop, line))[1:], as_json=False)
        assert done.status == 0 or (done.status, "--dry-run" in line) == (1, True), f"{line}\n{done.out}{done.err}"


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.page)
def test_a_yaml_example_is_valid(block, tmp_path):
    is_settings = block.text.startswith(("# conf/wap.yml", "storage:"))
    kind = Settings if is_settings else Policy if block.text.startswith("# conf/policy.yml") else Contract
    assert parse_document(kind, block.text, tmp_path).model_fields_set


@pytest.mark.parametrize("block", [b for b in blocks("json") if b.text[0] == "["], ids=lambda block: block.page)
def test_a_recipe_example_is_valid(block):
    assert Recipe.from_json(stated := json.loads(block.text)).to_json() == stated


def _run(page, **names):
    """The JVM does not follow a change of the working folder, so a checkpoint's is spelt out."""
    for block in (block for block in blocks("python") if block.page == page):
        exec(block.text.replace('checkpoint="', f'checkpoint="{Path.cwd()}/'), names := {"wap": wap, **names})
    return names


def test_the_python_examples_of_writing_and_asking(shop):
    _run("README", df=orders({D3: [7]}))
    _run("publishing", orders=orders({D2: [8]}), items=orders({D2: [9]}))
    assert (shop.ids()[D3], shop.ids()[D2], shop.ids("items")) == ([7], [8], {D2: [9]})
    assert _run("ask", sql="SELECT count(id) AS n FROM flights")["answer"].rows["n"].to_pylist() == [3]


def test_the_python_examples_of_reading(shop):
    shop.send(orders({date(2024, 3, day): [1] for day in range(2, 8)}))
    loaded = []
    names = _run("reading", cursor=0, load=loaded.append, drop=loaded.remove)
    assert (len(names["week"].rows), len(set(loaded))) == (9, 8)


def test_the_streaming_example(spark, monkeypatch):
    monkeypatch.chdir(spark.root)
    spark.contract(columns=None)
    landing = spark.file("landing/a.json", '{"day": "2024-03-01", "at": "2024-03-01T10:00:00Z", "id": 1}').parent
    _run("streaming", events=spark.session.readStream.json(str(landing), "day date, at timestamp, id bigint"))
    assert spark.ids() == {D1: [1]}


@pytest.mark.slow
def test_the_airflow_examples_make_their_dags(tmp_path):
    checkout = Checkout(tmp_path)
    imports = "from airflow.sdk import DAG, dag, task\nfrom wap.airflow import *\nexport = lambda: 'orders.csv'\n"
    first, *others = (block.text for block in blocks("python") if block.page == "airflow")
    inside = "".join(
        f"with DAG('other_{n}') as made:\n{indent(text, '    ')}assert made.tasks\n" for n, text in enumerate(others)
    )
    (checkout.root / "example.py").write_text(imports + first + inside)
    checkout.environment["AIRFLOW_HOME"] = str(checkout.root / "airflow")
    checkout.call("python", "example.py")
