import pytest

import wap
from tests.playground import D1, orders

BROKEN = {
    "key: [id]\npartiton_by: [day]": "line 2: unknown key partiton_by. Did you mean partition_by?",
    "key: [id]\nkey: [zip]": "line 2: a key is repeated",
    "key: [id\nsuites: x": "line 2",
    "- key": "it should hold keys and values",
    "columns:\n  id: bigint\n  zip: strng": "line 3: columns.zip: 'strng' is not a type",
    "columns: {amount: decimal(10,2)}": "in quotes, for its comma",
    "columns: {id: int, ID: int}": "a name is repeated",
    "mode: upsert": "mode: Input should be 'replace'",
    "rules:\n  a: amount >": "line 2: rules.a.check: it is not valid Spark SQL",
    "rules: {a: 'lag(id) OVER (ORDER BY id) > 0'}": "use an expectation",
    "rules: {a: 'id > 0; DROP TABLE t'}": "no semicolon",
    "rules: {a: {check: id > 0, mostly: 99}}": "rules.a.mostly",
    "rules: {a: {check: id > 0, on_fail: drop}}": "'hold', 'warn' or 'quarantine'",
    "references: {customer: customers}": "must point at table.column",
    "references: {customer: customers.id}": "customers has no contract",
    "partition_by: [zip]\nsensitive: [zip]": "zip cannot be sensitive",
}


@pytest.mark.parametrize(("text", "named"), BROKEN.items())
def test_a_broken_contract_is_named_with_its_place(embedded, text, named):
    embedded.file("signal_tables/orders.yml", text)
    result = embedded.wap("validate")
    assert result.status == 2
    assert "orders" in result.err
    assert named in result.err


def test_an_empty_contract_is_a_valid_one(embedded):
    embedded.file("signal_tables/orders.yml", "")
    assert embedded.wap("validate").json == [{"table": "orders", "checks": 0}]


@pytest.mark.parametrize(("name", "named"), [("order", "Did you mean orders"), ("../orders", "cannot name a table")])
def test_a_table_needs_a_contract(embedded, name, named):
    with pytest.raises(wap.UsageError, match=named):
        embedded.table(name)


def test_the_project_is_found_upwards_and_its_paths_are_relative_to_it(embedded, monkeypatch):
    embedded.file("conf/wap.yml", "warehouse: ${LAKE}/tables\nledger: sqlite:///state/ledger.db")
    monkeypatch.chdir(embedded.root / "conf")
    with pytest.raises(wap.UsageError, match="LAKE"):
        wap.open().table("orders").run(orders({D1: [1]}))
    monkeypatch.setenv("LAKE", "lake")

    wap.open().table("orders").run(orders({D1: [1]}))

    assert (embedded.root / "lake/tables/orders/_delta_log").is_dir()
    assert (embedded.root / "state/ledger.db").is_file()


def test_a_contract_can_put_its_table_elsewhere(embedded):
    embedded.contract(location=(embedded.root / "sales").as_uri())
    embedded.send(orders({D1: [1]}))
    assert embedded.table().location == embedded.root / "sales"
    assert (embedded.root / "sales/_delta_log").is_dir()


def test_object_storage_is_refused_rather_than_taken_for_a_folder(embedded):
    embedded.contract(location="s3://lake/orders")
    with pytest.raises(wap.UsageError, match="s3://"):
        embedded.table().run(orders({D1: [1]}))


def test_two_contracts_cannot_share_a_table(embedded):
    embedded.contract("other", location="warehouse/orders")
    with pytest.raises(wap.UsageError, match="overlaps orders"):
        embedded.table("other").run(orders({D1: [1]}))
