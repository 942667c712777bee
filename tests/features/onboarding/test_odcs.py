import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from ruamel.yaml import YAML

HEAD = "apiVersion: v3.1.0\nkind: DataContract\n"
PART = "{name: part, logicalType: integer, partitioned: true}"
TEXT, WHOLE = "logicalType: string", "logicalType: integer"


def odcs(*properties, table="", root=""):
    """Returns a document with one object, `items`, from YAML's flow style."""
    return f"{HEAD}{root}\nschema:\n- {{name: items, properties: [{', '.join(properties)}], {table}}}\n"


def imported(play, text, *options):
    result = play.wap("import", play.file("in.odcs.yaml", text), *options)
    assert result.status == 0, result.err
    assert (validated := play.wap("validate")).status == 0, validated.err
    return result.json


def left(summary):
    return {note["path"]: note["reason"] for note in summary["not_carried"] if not note["descriptive"]}


def contract(play, table="items"):
    return YAML(typ="safe").load(play.root / f"signal_tables/{table}.yml")


def verdicts(play, *partitions, type_=None, column="v"):
    """Returns the verdicts on one batch, in which each list of values is a partition."""
    values = pa.array([value for values in partitions for value in values], type_)
    rows = pa.table({"part": [n for n, values in enumerate(partitions) for _ in values], column: values})
    report = play.table("items").check(rows).to_json()
    assert not [check for found in report["partitions"] for check in found["checks"] if check["status"] == "error"]
    return [found["verdict"] for found in report["partitions"]]


def files(play):
    return {path: path.read_bytes() for path in play.root.rglob("*") if path.is_file() and path.name != "in.odcs.yaml"}


def options(type_, stated):
    return f"{type_}, logicalTypeOptions: {{{stated}}}"


def at(hour):
    return datetime(2024, 3, 1, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("stated", "good", "bad"),
    [
        (f"{TEXT}, required: true", [""], [None]),
        (options(WHOLE, "minimum: 1, maximum: 9"), [1, 9, None], [0, 10]),
        (options(WHOLE, "minimum: 1, exclusiveMinimum: true, maximum: 9, exclusiveMaximum: false"), [2, 9], [1, 10]),
        (options(WHOLE, "exclusiveMinimum: 0, exclusiveMaximum: 9"), [1, 8], [0, 9]),
        (options(WHOLE, "format: u8"), [0, 255], [-1, 256]),
        (options(WHOLE, "multipleOf: 5"), [0, -5, None], [6]),
        (options("logicalType: number", "multipleOf: 0.1"), [0.3, 1234567.7, 0.0], [0.35, float("nan")]),
        (options("physicalType: 'NUMBER(6,2)'", "multipleOf: 0.05"), [Decimal("1.15")], [Decimal("1.16")]),
        (options("logicalType: date", "exclusiveMinimum: 2024-03-01"), [date(2024, 3, 2)], [date(2024, 3, 1)]),
        (options("logicalType: timestamp", "maximum: '2024-03-01T12:00:00+02:00'"), [at(10)], [at(11)]),
        (options(TEXT, "minLength: 2, maxLength: 3"), ["ab", "äöü"], ["a", "abcd"]),
        (options(TEXT, "pattern: '^[A-Z$]{2}$'"), ["A$"], ["ABC", "AB\n"]),
        (options(f"items: {{{WHOLE}}}", "uniqueItems: true"), [[1, 2], [], None], [[1, 1]]),
        ("physicalType: VARCHAR(2)", ["ab"], ["abc"]),
        (options(f"logicalType: array, items: {{{WHOLE}}}", "minItems: 1, maxItems: 2"), [[1], None], [[], [1, 2, 3]]),
        (f"logicalType: object, properties: [{{name: a, {WHOLE}, required: true}}]", [{"a": 1}, None], [{"a": None}]),
        (f"properties: [{{name: a, {options(WHOLE, 'maximum: 1')}}}]", [{"a": 1}], [{"a": 2}]),
        (f'{TEXT}, quality: [{{rule: validValues, validValues: [kg, "it\'s"]}}]', ["kg", "it's", None], ["KG"]),
        (f"{TEXT}, quality: [{{metric: invalidValues, arguments: {{pattern: '^a'}}, mustBe: 0}}]", ["ab"], ["ba"]),
        (f"{TEXT}, quality: [{{metric: missingValues, mustBe: 0}}]", ["a"], ["", None]),
        (
            f"{WHOLE}, quality: [{{metric: missingValues, arguments: {{missingValues: [N/A, -1]}}, mustBe: 0}}]",
            [0],
            [-1, None],
        ),
    ],
)
def test_a_limit_on_values_holds_at_its_boundary(embedded, stated, good, bad):
    assert left(imported(embedded, odcs(PART, f"{{name: v, {stated}}}"))) == {}
    assert verdicts(embedded, good, *([value] for value in bad)) == ["pass"] + ["fail"] * len(bad)


def test_a_float_at_its_bound_passes(embedded):
    imported(embedded, odcs(PART, f"{{name: v, {options('logicalType: number', 'format: f32, maximum: 0.1')}}}"))
    assert verdicts(embedded, [0.1], [0.1000001], type_=pa.float32()) == ["pass", "fail"]


@pytest.mark.parametrize(
    ("operator", "passing"),
    [
        ("mustBe: 0", [0]),
        ("mustBe: 2", [2]),
        ("mustNotBe: 2", [0, 1, 3]),
        ("mustBeGreaterThan: 2", [3]),
        ("mustBeGreaterOrEqualTo: 2", [2, 3]),
        ("mustBeLessThan: 2", [0, 1]),
        ("mustBeLessOrEqualTo: 2", [0, 1, 2]),
        ("mustBeBetween: [1, 3]", [2]),
        ("mustNotBeBetween: [1, 3]", [0, 1, 3]),
        ("mustBeGreaterThan: 0, mustBeLessThan: 3", [1, 2]),
        ("unit: percent, mustBeLessThan: 20", [0, 1]),
        ("unit: percent, mustBeLessOrEqualTo: 30", [0, 1, 2, 3]),
        ("unit: percent, mustBeLessOrEqualTo: 29.9", [0, 1, 2]),
        ("unit: percent, mustBeBetween: [10, 30]", [2]),
    ],
)
def test_each_operator_compares_the_nulls_among_ten_rows(embedded, operator, passing):
    imported(embedded, odcs(PART, f"{{name: v, {WHOLE}, quality: [{{metric: nullValues, {operator}}}]}}"))
    found = verdicts(embedded, *([None] * nulls + [1] * (10 - nulls) for nulls in range(4)))
    assert found == ["pass" if nulls in passing else "fail" for nulls in range(4)]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("metric: rowCount, mustBeBetween: [2, 4]", "fail pass fail"),
        ("rule: rowCount, mustNotBe: 3", "pass fail pass"),
        ("metric: rowCount, mustBe: 2, severity: warning", "pass warn warn"),
        ("metric: duplicateValues, mustBe: 0", "pass fail fail"),
        ("rule: duplicateCount, mustBeLessThan: 2", "pass pass fail"),
        ("metric: duplicateValues, unit: percent, mustBeLessThan: 50", "pass pass fail"),
        ("type: sql, query: 'SELECT COUNT(*) FROM {object} WHERE {property} > 7', mustBe: 0", "pass pass fail"),
        ("type: sql, query: 'SELECT sum(${column}) FROM items -- all', mustBeLessThan: 15", "fail pass fail"),
        ("type: sql, query: 'SELECT count(v) > 2 FROM ${table};', mustBe: true", "fail pass pass"),
        (
            "type: custom, engine: greatExpectations, "
            "implementation: '{type: expect_column_max_to_be_between, kwargs: {maxValue: 7}}'",
            "fail pass fail",
        ),
    ],
)
def test_a_rule_on_the_whole_table_judges_each_partition_and_says_so(embedded, rule, expected):
    summary = imported(embedded, odcs(PART, f"{{name: v, {WHOLE}, quality: [{{{rule}}}]}}"))
    assert verdicts(embedded, [None, None], [1, 1, 7], [1, 1, 1, 12]) == expected.split()
    assert any("within each partition (part)" in shift["reason"] for shift in summary["shifts"])


def test_duplicates_over_several_properties_use_their_physical_names(embedded):
    rule = "quality: [{metric: duplicateValues, mustBe: 0, arguments: {properties: [part, value]}}]"
    imported(embedded, odcs(PART, f"{{name: value, physicalName: v, {WHOLE}}}", table=rule))
    assert verdicts(embedded, [1, 2], [1, 1]) == ["pass", "fail"]


def test_names_types_keys_and_classes_become_the_contract(embedded):
    properties = [
        "{name: a, physicalType: int8, primaryKey: true, primaryKeyPosition: 2, classification: public}",
        "{name: Bee, physicalName: b, physicalType: uuid, primaryKey: true, primaryKeyPosition: 1}",
        "{name: c, logicalType: date, partitioned: true, partitionKeyPosition: 2}",
        "{name: d, physicalType: DATETIME, logicalType: date, partitioned: true, partitionKeyPosition: 1}",
        "{name: e, physicalType: 'numeric(12, 3)', classification: restricted}",
        "{name: f, logicalType: array, items: {properties: [{name: x y, logicalType: boolean, classification: pii}]}}",
    ]
    assert left(imported(embedded, odcs(*properties, table="physicalName: items_v2"))) == {}
    types = ["bigint", "string", "date", "timestamp_ntz", "decimal(12,3)", "array<struct<`x y`:boolean>>"]
    assert contract(embedded, "items_v2") == {
        "partition_by": ["d", "c"],
        "columns": dict(zip("abcdef", types, strict=True)),
        "key": ["b", "a"],
        "sensitive": ["e", "f"],
    }


RELATED = f"""{HEAD}schema:
- name: items
  properties: [{{name: shop, {WHOLE}, relationships: [{{to: schema/s/properties/n}}]}}, {{name: land, {TEXT}}}]
  relationships: [{{from: [items.shop, items.land], to: [shops.number, shops.land]}}]
- name: shops
  id: s
  physicalName: stores
  properties: [{{name: number, id: n, physicalName: nr, {WHOLE}}}, {{name: land, {TEXT}}}]
"""


def test_relationships_are_checked_against_the_published_table(embedded):
    assert left(imported(embedded, RELATED)) == {}
    embedded.send(pa.table({"nr": [1, 2], "land": ["de", "fr"]}), "stores")

    def failures(shop, land):
        (found,) = embedded.table("items").check(pa.table({"shop": [shop], "land": [land]})).to_json()["partitions"]
        return sum(check["status"] == "fail" for check in found["checks"])

    assert [failures(1, "de"), failures(1, "fr"), failures(3, "de")] == [0, 1, 2]


def test_table_picks_one_object_and_names_the_references_that_it_loses(embedded):
    summary = imported(embedded, RELATED, "--table", "items")
    assert summary["made"] == [str(embedded.root / "signal_tables/items.yml")]
    assert "no contract for stores" in left(summary)["schema[items].relationships[0]"]
    assert "--table" in left(summary)["schema[shops]"]


def test_a_reference_that_closes_a_cycle_is_named(embedded):
    summary = imported(embedded, RELATED + "  relationships: [{from: shops.land, to: items.land}]\n")
    assert "published first" in left(summary)["schema[shops].relationships[0]"]


def test_a_second_reference_from_the_same_column_is_named(embedded):
    column = f"{{name: v, {WHOLE}, relationships: [{{to: orders.id}}, {{to: orders.amount}}]}}"
    assert list(left(imported(embedded, odcs(column)))) == ["schema[items].properties[v].relationships[1]"]
    assert contract(embedded)["references"] == {"v": "orders.id"}


def sql(query):
    return f"{TEXT}, quality: [{{type: sql, mustBe: 0, query: {json.dumps(query)}}}]"


@pytest.mark.parametrize(
    ("stated", "path", "reason"),
    [
        (f"{TEXT}, invented: 3", "invented", "no counterpart"),
        (f"{TEXT}, required: 'yes'", "required", "true or false"),
        (f"{TEXT}, physicalType: geography", "physicalType", "no such type"),
        ("logicalType: object", "logicalType", "first published batch"),
        ("logicalType: date, physicalType: text", "logicalType", "does not ensure"),
        ("logicalType: number, partitioned: true", "partitioned", "name partitions"),
        (f"{TEXT}, partitioned: true, classification: secret", "classification", "appear in reports"),
        (options(TEXT, "format: email"), "logicalTypeOptions.format", "does not check"),
        (options(TEXT, "pattern: '('"), "logicalTypeOptions.pattern", "not a regular expression"),
        (options(TEXT, "minimum: 1"), "logicalTypeOptions.minimum", "needs a number"),
        (options(WHOLE, "maximum: 1 OR TRUE"), "logicalTypeOptions.maximum", "not a value"),
        (options(WHOLE, "exclusiveMaximum: true"), "logicalTypeOptions.exclusiveMaximum", "no maximum"),
        (f"items: {{{WHOLE}, required: true}}", "items.required", "not their values"),
        (f"physicalType: array<int>, items: {{{TEXT}}}", "items", "used instead"),
        ("items: {physicalType: varchar(3)}", "items.physicalType", "not their values"),
        (f"{TEXT}, relationships: [{{to: 'other.yaml#/a.b'}}]", "relationships[0]", "in this file"),
        (f"{TEXT}, quality: [{{type: text, description: True to life}}]", "quality[0]", "can be run"),
        (f"{TEXT}, quality: [{{type: custom, engine: soda, implementation: x}}]", "quality[0]", "greatExpectations"),
        (f"{TEXT}, quality: [{{metric: nullValues}}]", "quality[0]", "no operator"),
        (f"{TEXT}, quality: [{{metric: nullValues, mustBe: 0, where: x}}]", "quality[0].where", "no counterpart"),
        (f"{TEXT}, quality: [{{rule: validValues, validValues: [01]}}]", "quality[0]", "in quotes"),
        (
            f"{TEXT}, quality: [{{rule: validValues, validValues: ['{{batch}}'], mustBeLessThan: 5}}]",
            "quality[0]",
            "batch",
        ),
        (sql("DELETE FROM {object}"), "quality[0]", "one SELECT"),
        (sql("SELECT count(*) FROM orders"), "quality[0]", "reads orders"),
        (sql('SELECT count(*) FROM {object} WHERE "v" IS NULL'), "quality[0]", "double quotes"),
        (sql("SELECT count(*) FROM {object} WHERE v = '{property}'"), "quality[0]", "inside quotes"),
        (sql("SELECT count(*) FROM {object} WHERE soundex(v) = 'a'"), "quality[0]", "--engine spark"),
    ],
)
def test_what_is_not_carried_over_is_named_with_its_reason(embedded, stated, path, reason):
    path = f"schema[items].properties[v].{path}"
    ((named, why),) = left(imported(embedded, odcs(f"{{name: v, {stated}}}"))).items()
    assert (named, reason in why) == (path, True), why
    assert f"#   {path}" in (embedded.root / "signal_tables/items.yml").read_text()


def test_the_screen_lists_promises_one_by_one_and_descriptions_together(embedded):
    root = """slaProperties: [{property: latency, value: 4}, {property: retention, value: 3}]
servers: [{server: main, type: postgres, password: hunter2}]"""
    text = odcs(f"{{name: a, {TEXT}, description: x}}", f"{{name: b, {TEXT}, description: y}}", root=root)
    screen = embedded.wap("import", embedded.file("in.odcs.yaml", text), as_json=False).out
    for shown in (screen, (embedded.root / "signal_tables/items.yml").read_text()):
        assert 'slaProperties[1] = {"property": "retention", "value": 3}: ' in shown
        assert all(words in shown for words in ("slaProperties[0]", "servers[0]", "description (2)"))
        assert "hunter2" not in shown


def test_names_and_values_stay_text(embedded):
    name, value = "a`b' --\nlocation: x\u2028{0}", "x') OR ('1' = '{{1}}\\"
    rule = {"metric": "invalidValues", "arguments": {"validValues": [value]}, "mustBeLessThan": 2}
    column = {"name": name, "logicalType": "string", "quality": [rule], "odd\nkey: [a]": "\x1b[2J\x85mode: x"}
    imported(embedded, odcs(PART, json.dumps(column), table="physicalName: ../../items"))
    assert list(contract(embedded)) == ["partition_by", "columns", "suites"]
    assert verdicts(embedded, [value, value], ["x", "1"], column=name) == ["pass", "fail"]


@pytest.mark.parametrize(
    ("path", "format_", "carried"),
    [
        ("./lake/items", "delta", True),
        ("lake/items", "parquet", False),
        *((path, "delta", False) for path in ("../items", "/items", "~/items", "${HOME}/a", "lake/*", "conf/items")),
        *((path, "delta", False) for path in ("warehouse/orders", "in.odcs.yaml", "link/items")),
    ],
)
def test_only_a_free_delta_path_inside_the_project_becomes_the_location(embedded, path, format_, carried):
    (embedded.root / "link").symlink_to(embedded.root.parent)
    summary = imported(embedded, odcs(PART, root=f"servers: [{{type: local, path: '{path}', format: {format_}}}]"))
    assert contract(embedded).get("location") == (path if carried else None)
    assert ("servers[0]" in left(summary)) != carried


def test_a_differing_file_is_replaced_only_with_force(embedded):
    text = odcs(f"{{name: v, {TEXT}, required: true}}")
    embedded.file("expectations/items.json", "mine")
    before = files(embedded)
    refused = embedded.wap("import", embedded.file("in.odcs.yaml", text))
    assert (refused.status, "--force" in refused.err, files(embedded)) == (2, True, before)
    assert len(imported(embedded, text, "--force")["made"]) == 2
    assert imported(embedded, text)["made"] == []


def test_nothing_is_written_when_one_file_cannot_be(embedded):
    embedded.file("expectations", "a file in the folder's place")
    before = files(embedded)
    result = embedded.wap("import", embedded.file("in.odcs.yaml", odcs(f"{{name: v, {TEXT}, required: true}}")))
    assert (result.status, files(embedded)) == (2, before)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("apiVersion: v2.2.2\nkind: DataContract\ndataset: []", [], "ODCS 2"),
        ("dataContractSpecification: 1.1.0", [], "Data Contract Specification"),
        ("day,id\n1,2", [], "not an Open Data Contract Standard 3 file"),
        ("a: [", [], "Mend the YAML"),
        (HEAD, [], "no object under schema"),
        (HEAD + "schema: [{properties: []}]", [], "no name"),
        (HEAD + "schema: [{name: a}, {name: A}]", [], "Two objects"),
        (HEAD + "schema: &loop [{name: a, properties: *loop}]", [], "aliases"),
        (odcs(PART), ["--table", "item"], "Did you mean items?"),
    ],
)
def test_a_file_that_cannot_be_imported_gets_a_clear_message(embedded, text, arguments, message):
    before = files(embedded)
    result = embedded.wap("import", embedded.file("in.odcs.yaml", text), *arguments)
    assert (result.status, files(embedded)) == (2, before)
    assert message in result.err
