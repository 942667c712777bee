import json
from pathlib import Path

import pytest

from tests.limits.shapes import nested, refusal
from tests.playground import D1, orders
from wap.core.contract.documents import MAX_LEVELS, MAX_YAML_BYTES, MAX_YAML_VALUES, parse_json, parse_yaml
from wap.core.errors import UsageError

FILE = Path("file")


def aliases(template, times, first="1"):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template.replace('@', f'*a{n} ')}\n" for n in range(times)
    )


YAML = {
    "brackets": ("a: " + "[" * 100_000, "limit of 64 levels"),
    "dashes": ("- " * 100_000, "limit of 64 levels"),
    "aliases_in_depth": (aliases("[@]", 100), "limit of 64 levels"),
    "aliases_in_breadth": (aliases("[@, @, @]", 30), "limit of 100,000 values"),
    "merges": (aliases("{<<: [@, @]}", 30, "{a: 1}"), "limit of 100,000 values"),
    "long_text": (aliases(f"[{'@,' * 2000}]", 1, "x" * 10_000), "limit of 100,000 values"),
    "loop": ("a: &a [*a]", "hold itself"),
    "bytes": ("#" * MAX_YAML_BYTES + "\n", "limit of 2 MB"),
    "wrong_tag": ("a: !!bool maybe", "not YAML"),
    "python_tag": ("a: !!python/object/apply:os.getcwd []", "constructor"),
}


@pytest.mark.parametrize(("text", "complaint"), YAML.values(), ids=YAML)
def test_yaml_past_a_limit_is_refused_wherever_it_is_read(embedded, text, complaint):
    imported = embedded.wap("import", embedded.file("odcs.yml", text))
    assert (imported.status, complaint in imported.err) == (2, True)

    for name in ("signal_tables/orders.yml", "conf/wap.yml"):
        embedded.file(name, text)
        message = refusal(embedded)
        assert name in message
        assert complaint in message


@pytest.mark.parametrize(
    ("value", "limit"),
    [("[" * 100_000, "64 levels"), (nested("[@]", MAX_LEVELS, ""), "64 levels"), ("9" * 5000, "4,300 digits")],
    ids=["endless", "deep", "digits"],
)
def test_a_suite_past_a_limit_is_refused(embedded, value, limit):
    embedded.contract(suites=["orders"])
    embedded.file("expectations/orders.json", f'{{"expectations": [], "meta": {value}}}')

    assert f"limit of {limit}" in refusal(embedded)


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_yaml_and_json_nest_equally_deep(parse):
    deepest = nested("[@]", MAX_LEVELS, "1")

    assert parse(deepest, FILE) == json.loads(deepest)
    with pytest.raises(UsageError, match="64 levels"):
        parse(f"[{deepest}]", FILE)


def test_aliases_may_reach_the_limit():
    copies = MAX_YAML_VALUES // 1000 - 1
    text = f"[&codes [{'1, ' * 999}], {'*codes, ' * (copies - 1)}{'1, ' * 999}]"

    assert len(parse_yaml(text, FILE)) == copies + 999
    with pytest.raises(UsageError, match="100,000 values"):
        parse_yaml(text.replace("[&", "[1, &"), FILE)


def test_a_caller_may_change_what_it_was_given():
    parse_yaml("a: [1]", FILE)["a"].clear()

    assert parse_yaml("a: [1]", FILE) == {"a": [1]}


def test_the_deepest_suite_runs(play):
    condition = {"type": "comparison", "column": {"name": "id"}, "operator": ">", "parameter": 1}
    other = {"type": "nullity", "column": {"name": "id"}, "is_null": False}
    for level in range((MAX_LEVELS - 6) // 2):
        condition = {"type": "and", "conditions": [condition, other][:: 1 if level % 2 else -1]}
    schema = json.loads(nested('{"items": @}', MAX_LEVELS - 5, '{"type": "string"}'))
    play.contract(suites=["orders"])
    play.suite(
        ("expect_column_values_to_be_null", {"column": "id", "row_condition": condition}),
        ("expect_column_values_to_match_json_schema", {"column": "zip", "json_schema": schema}),
    )

    (partition,) = play.send(orders({D1: [1, 2, 3]}))["partitions"]

    assert [(c["status"], c["unexpected"]) for c in partition["checks"] if c["status"] != "pass"] == [("fail", 2)]
