"""The docs' examples. Those that start Spark or Airflow by a command are in tests/examples.

The guides start from the project that the tutorial leaves. The reference's examples run on a small shop of their own.
"""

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
from tests.docs.pages import DOCS, blocks, name_of
from tests.docs.reader import Reader
from tests.examples.checkout import Checkout
from tests.playground import D1, D2, D3, REPOSITORY, Playground, orders
from wap.core.contract.documents import parse_document
from wap.core.contract.model import Contract
from wap.core.contract.settings import Settings
from wap.features.incidents.policy import Policy
from wap.recipe import Recipe

ODCS = (
    "apiVersion: v3.0.0\nkind: DataContract\nschema: [{name: orders, properties: [{name: id, logicalType: integer}]}]"
)
HISTORY = "day,id,zip,amount\n2024-03-05,1,10001,5\n"
FLIGHTS_GUIDE = "guides/try-the-flights-example"
NOT_IN_THE_SHOP = {
    FLIGHTS_GUIDE,
    "guides/stream",
    "guides/gate-a-dbt-model",
    *(f"guides/run-{on}" for on in ("in-airflow", "in-airflow-2", "on-spark")),
}
GUIDES = sorted({name_of(page) for page in DOCS.glob("guides/*.md")} - NOT_IN_THE_SHOP)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The project of a reader who has followed the tutorial."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("tutorial"))
        Reader(monkeypatch).follow("tutorial")
        return Path.cwd()


def test_the_tutorial_prints_what_it_shows_and_ends_with_both_days_published(tutorial):
    assert wap.open(tutorial).table("orders").read().sort_by("id")["id"].to_pylist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_can_be_followed_after_the_tutorial(tutorial, guide, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(tutorial, tmp_path / "shop"))
    reader = Reader(monkeypatch)
    reader.follow(guide)
    assert reader.commands_run


def test_the_flights_guide_publishes_one_day_and_holds_the_next(tmp_path, monkeypatch):
    for folder in ("conf", "signal_tables", "expectations"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder)
    (tmp_path / "examples").mkdir()
    shutil.copy(REPOSITORY / "examples/sample_data.py", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    Reader(monkeypatch).follow(FLIGHTS_GUIDE)
    assert [str(signal.key) for signal in wap.open().table("flights").signals()] == ["day=2013-02-07"]


def _commands():
    """Returns the commands of each page of the reference."""
    found = defaultdict(list)
    for block in (block for block in blocks("sh") if block.page.startswith("reference/")):
        for line in re.findall(r"(?m)^wap [^#\n]*", block.text):
            found[block.page].append(line)
    return found


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Orders has 1 February and 1 March published, and 2 March held for rows that were sent twice."""
    play = Playground(tmp_path_factory.mktemp("shop"))
    for table in ("orders", "items", "flights", "beers", "reports"):
        play.contract(table, key=["id"])
    play.contract("events", mode="append")
    for name in ("orders", "items", "beers", "last_hour"):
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
    if page in ("reference/odcs", "reference/suggest"):
        (shop.root / "signal_tables/orders.yml").unlink()
    if page == "reference/rollback":
        shop.send(orders({D3: [1]}))
    if page == "reference/adoption":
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


# Lines that a guide adds to a file are not valid alone. Following the guide checks them.
@pytest.mark.parametrize("block", [b for b in blocks("yaml") if not b.is_added], ids=lambda block: block.page)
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
    _run("../README", df=orders({D3: [7]}))
    _run("reference/publishing", orders=orders({D2: [8]}), items=orders({D2: [9]}))
    assert (shop.ids()[D3], shop.ids()[D2], shop.ids("items")) == ([7], [8], {D2: [9]})
    answer = _run("reference/ask", sql="SELECT count(id) AS n FROM flights")["answer"]
    assert answer.rows["n"].to_pylist() == [3]


def test_the_python_examples_of_reading(shop):
    shop.send(orders({date(2024, 3, day): [1] for day in range(2, 8)}))
    loaded = []
    names = _run("reference/reading", cursor=0, load=loaded.append, drop=loaded.remove)
    assert (len(names["week"].rows), len(set(loaded))) == (9, 8)


def test_the_streaming_example(spark, monkeypatch):
    monkeypatch.chdir(spark.root)
    spark.contract(columns=None)
    landing = spark.file("landing/a.json", '{"day": "2024-03-01", "at": "2024-03-01T10:00:00Z", "id": 1}').parent
    _run("guides/stream", events=spark.session.readStream.json(str(landing), "day date, at timestamp, id bigint"))
    assert spark.ids() == {D1: [1]}


@pytest.mark.slow
def test_the_airflow_examples_make_their_dags(tmp_path):
    checkout = Checkout(tmp_path)
    imports = "from airflow.sdk import DAG, dag, task\nfrom wap.airflow import *\nexport = lambda: 'orders.csv'\n"
    first, *others = (block.text for block in blocks("python") if block.page.endswith("airflow"))
    inside = "".join(
        f"with DAG('other_{n}') as made:\n{indent(text, '    ')}assert made.tasks\n" for n, text in enumerate(others)
    )
    (checkout.root / "example.py").write_text(imports + first + inside)
    checkout.environment["AIRFLOW_HOME"] = str(checkout.root / "airflow")
    checkout.call("python", "example.py")
