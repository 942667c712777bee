"""What `wap validate` finds beyond what a run refuses, and how its results are saved."""

import json
from xml.etree import ElementTree

import jsonschema
import pyarrow as pa
import pytest

from tests.core.contract.json_schemas import schemas
from tests.docs.pages import blocks
from tests.playground import D1, ORDERS, REPOSITORY, orders
from wap.core.contract import project
from wap.core.contract.documents import parse_yaml
from wap.core.contract.scaffold import SCHEMAS

COLUMNS = {**ORDERS["columns"], "seq": "int", "kind": "string", "seen_at": "timestamp", "user": "struct<email:string>"}
FEED = {"mode": "merge", "key": ["id"]}
SUM = {"with": "orders", "this": "sum(amount)", "that": "sum(amount)"}
MISSPELT = {
    "rule": ({"rules": {"a": "amuont > 0"}}, "rules.a names amuont", "amount"),
    "aggregate": ({"rules": {"a": "sum(amont) > 0"}}, "rules.a names amont", "amount"),
    "field": ({"rules": {"a": "user.emial <> ''"}}, "rules.a names user.emial", "email"),
    "key": ({"key": ["idd"]}, "key names idd", "id"),
    "partition": ({"partition_by": ["dya"]}, "partition_by names dya", "day"),
    "hidden": ({"sensitive": ["zpi"]}, "sensitive names zpi", "zip"),
    "path": ({"sensitive": ["user.emal"]}, "sensitive names user.emal", "email"),
    "fresh": ({"freshness": {"seenat": "1h"}}, "freshness.seenat names seenat", "seen_at"),
    "this": ({"reconcile": {"a": SUM | {"this": "sum(amounts)"}}}, "reconcile.a.this names amounts", "amount"),
    "that": ({"reconcile": {"a": SUM | {"that": "sum(Amout)"}}}, "reconcile.a.that names Amout", "amount"),
    "target": ({"references": {"id": "orders.di"}}, "references.id names di", "id"),
    "order": (FEED | {"changes": {"order_by": "sqe"}}, "changes.order_by names sqe", "seq"),
    "delete": (FEED | {"changes": {"order_by": "seq", "delete_when": "knd = 'D'"}}, "delete_when names knd", "kind"),
    "suite": ({"suites": ["orders"]}, "orders.json, expectation 1 names ammount", "amount"),
    "closed": ({"new_columns": "fail", "rules": {"a": "amnt > 0"}}, "rules.a names amnt", "amount"),
}


def test_a_misspelt_column_is_named_with_its_place_and_the_right_one(embedded):
    embedded.suite(("expect_compound_columns_to_be_unique", {"column_list": ["id", "ammount"]}))
    for table, (stated, _, _) in MISSPELT.items():
        embedded.contract(table, columns=COLUMNS, **stated)

    result = embedded.wap("validate")

    lines = result.json["error"].splitlines()
    assert (result.status, len(lines)) == (2, len(MISSPELT)), result.err
    for table, (_, place, meant) in MISSPELT.items():
        (line,) = (line for line in lines if place in line)
        assert f"Did you mean {meant}?" in line and (table == "suite" or f"{table}.yml, line " in line)
    assert not (embedded.root / "warehouse").exists()


def test_a_column_that_the_contract_does_not_list_is_no_fault(embedded):
    listed = dict.fromkeys(("id", "line1", "pos_x", "date", "min_price", "amount"), "int") | {"tags": "array<int>"}
    others = ("uid", "line2", "pos_y", "rate", "max_price", "amount_usd", "discount", "AMOUNT")
    rules = {name: f"{name} > 0" for name in others} | {"lambda": "forall(tags, tag -> tag > 0)"}
    embedded.contract(columns=listed, rules=rules)
    embedded.contract("feed", **FEED, changes={"order_by": "seq", "delete_when": "op = 'D'", "except": ["op"]})
    result = embedded.wap("validate", as_json=False)
    assert result.status == 0, result.err
    assert "Warning: " in result.out and "discount, which" not in result.out.replace("rules.discount", "")


def test_the_table_shows_which_unlisted_columns_are_real_and_a_run_never_guesses(embedded):
    embedded.contract(rules={"a": "amounts > 0"})
    assert embedded.wap("validate").status == 2
    assert embedded.send(orders({D1: [1]}).append_column("amounts", pa.array([1])))["partitions"][0]["published"]
    assert embedded.wap("validate").json == [{"table": "orders", "checks": 1}]
    embedded.contract(columns=None, key=["amuonts"])
    assert "Did you mean amounts?" in embedded.wap("validate").err


def test_a_list_that_uncovers_an_inherited_sensitive_column_gets_a_warning(embedded):
    embedded.file("conf/wap.yml", "defaults: {sensitive: [zip, email]}")
    embedded.contract(sensitive=["amount"])
    (warning,) = embedded.wap("validate").json[0]["warnings"]
    assert "so zip is not hidden" in warning


def test_validating_every_table_lists_and_parses_the_contracts_once(embedded, monkeypatch):
    for n in range(20):
        embedded.contract(f"t{n}", location=f"lake/{n}", references={"id": "orders.id"}, upstream=["orders"])
    calls = []
    for name in ("_list_contracts", "parse_contract"):
        own = getattr(project.Layout, name)
        monkeypatch.setattr(project.Layout, name, lambda *a, own=own, name=name: calls.append(name) or own(*a))
    assert len(embedded.wap("validate").json) == 21
    assert (calls.count("_list_contracts"), calls.count("parse_contract")) == (1, 21)


def cases_in(path):
    root = ElementTree.parse(path).getroot()
    cases = {(case.get("classname"), case.get("name")): case for case in root.iter("testcase")}
    assert (int(root.get("tests")), int(root.get("failures"))) == (len(cases), len(root.findall(".//failure")))
    return {name: [(note.tag, note.text) for note in case] for name, case in cases.items()}


def test_results_are_saved_as_junit_whatever_they_are(embedded):
    saved = embedded.root / "reports/wap.xml"
    embedded.contract(rules={"a": "amount > 0", "b": {"check": "zip = '<&\x1b'", "on_fail": "warn"}})
    embedded.contract("items", key=["idd"])
    assert embedded.wap("validate", "--junit", saved).status == 2
    cases = cases_in(saved)
    ((tag, text),) = cases["wap validate", "items"]
    assert (cases["wap validate", "orders"], tag, "Did you mean id?" in text) == ([], "failure", True)

    source = embedded.csv(["2024-03-01,1,a,5", "2024-03-02,2,a,-5"])
    batch = embedded.wap("run", "orders", source, "--junit", saved).json["batch"]
    cases = cases_in(saved)
    assert cases["orders: day=2024-03-01", "a of amount"] == []
    assert cases["orders: day=2024-03-02", "a of amount"] == [("failure", "(amount > 0) does not hold in 1 of 1 row")]
    assert cases["orders: day=2024-03-01", "b of zip"][0][0] == "system-out"
    assert embedded.wap("audit", "orders", batch, "--junit", saved).status == 1
    assert cases_in(saved).keys() == cases.keys()

    assert embedded.wap("run", "orders", source, "--junit", source).status == 2 and source.exists()
    embedded.file("conf/wap.yml", "warehous: x")
    assert embedded.wap("validate", "--junit", saved).status == 2
    assert list(cases_in(saved)) == [("wap validate", "the project")]


def _undescribed(node):
    if isinstance(node, dict):
        return {key: _undescribed(value) for key, value in node.items() if key != "description"}
    return [_undescribed(each) for each in node] if isinstance(node, list) else node


def test_the_shipped_schemas_are_those_of_the_models():
    shipped = {path.name: json.loads(path.read_text()) for path in SCHEMAS.iterdir()}
    assert _undescribed(shipped) == _undescribed(schemas()), "run: make schemas"


@pytest.mark.parametrize(
    ("kind", "wrong"),
    [
        ("contract", ["partiton_by: day", "mode: upsert", "rules: {a: {mostly: 2}}", "deadline: soon", "key: {a: b}"]),
        ("settings", ["warehous: a", "defaults: {tier: tin}", "environments: {prod: {defaults: {onwer: a}}}"]),
    ],
)
def test_the_schemas_that_init_points_editors_at_take_every_example_and_refuse_mistakes(embedded, kind, wrong):
    root = embedded.root / "new"
    assert embedded.wap("init", root).status == 0
    made = root / ("conf/wap.yml" if kind == "settings" else "signal_tables/example.yml")
    schema = json.loads((made.parent / made.read_text().splitlines()[0].partition("$schema=")[2]).read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)

    def faults(text):
        return [e.message for e in validator.iter_errors(json.loads(json.dumps(parse_yaml(text, root), default=str)))]

    texts = [block.text for block in blocks("yaml") if not block.is_added and "conf/policy.yml" not in block.text[:20]]
    texts = [text for text in texts if text.startswith(("# conf/wap.yml", "storage:")) == (kind == "settings")]
    texts += [path.read_text() for path in REPOSITORY.glob("signal_tables/*.yml") if kind == "contract"]
    assert len(texts) > 3 and [fault for text in (made.read_text(), *texts) for fault in faults(text)] == []
    assert [text for text in wrong if not faults(text)] == []
