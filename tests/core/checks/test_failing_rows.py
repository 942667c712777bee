"""What a failing expectation shows: its rows, and nothing of a sensitive column."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from great_expectations.expectations import expectation as kinds

from tests.core.checks.cases import DIFFERENCES, GENERATED, HAS_A, between, case, pair, query
from tests.core.checks.oracle import open_context, save_suite, wap_answers
from tests.core.checks.tables import SCHEMA

ROWS = pa.table(
    {
        "id": [0, 1, 2, 3, 4, 5],
        "a": [1, 2, 2, None, 3, 90],
        "b": [1, 1, 1, None, 5, 2],
        "word": ["ant", "bee", "wasp", None, "é", "ant"],
        "text": ['{"a": 1}', "2024-03-01", "[]", None, "1 March 2024", '{"a": 2}'],
    }
)
BOTH = {"column_list": ["a", "b"]}
FAILING_IDS = {
    case("ColumnValuesToNotBeNull", "a"): [3],
    case("ColumnValuesToBeNull", "a", row_condition="id > 2", condition_parser="spark"): [4, 5],
    case("ColumnValuesToBeUnique", "word"): [0, 5],
    between("ColumnValues", "a", 2, 3): [0, 5],
    case("ColumnValuesToBeInSet", "word", value_set=["ant", "é"]): [1, 2],
    case("ColumnValuesToNotBeInSet", "word", value_set=["é"]): [4],
    between("ColumnValueLengths", "word", 2): [4],
    case("ColumnValueLengthsToEqual", "word", value=3): [2, 4],
    case("ColumnValuesToMatchRegex", "word", regex="a"): [1, 4],
    case("ColumnValuesToNotMatchRegex", "word", regex="^b"): [1],
    case("ColumnValuesToMatchRegexList", "word", regex_list=["a", "b"]): [4],
    case("ColumnValuesToNotMatchRegexList", "word", regex_list=["w", "b"]): [1, 2],
    case("ColumnValuesToMatchLikePattern", "word", like_pattern="a%"): [1, 2, 4],
    case("ColumnValuesToNotMatchLikePattern", "word", like_pattern="_"): [4],
    case("ColumnValuesToMatchLikePatternList", "word", like_pattern_list=["a%", "_"]): [1, 2],
    case("ColumnValuesToNotMatchLikePatternList", "word", like_pattern_list=["w%", "_"]): [2, 4],
    case("ColumnValuesToBeJsonParseable", "text"): [1, 4],
    case("ColumnValuesToMatchJsonSchema", "text", json_schema=HAS_A): [1, 2, 4],
    case("ColumnValuesToMatchStrftimeFormat", "text", strftime_format="%Y-%m-%d"): [0, 2, 4, 5],
    case("ColumnValuesToBeDateutilParseable", "text"): [0, 2, 5],
    case("ColumnValuesToBeIncreasing", "a", strictly=True): [2],
    case("ColumnValuesToBeDecreasing", "b"): [4],
    case("ColumnValueZScoresToBeLessThan", "a", threshold=1.5, double_sided=True): [5],
    case("ColumnValuesToNotBeOutliers", "b"): [4],
    pair("AToBeGreaterThanB", "a", "b"): [0, 4],
    pair("ToBeEqual", "a", "b"): [1, 2, 4, 5],
    pair("ToBeInSet", "a", "b", value_pairs_set=[(2, 1), (3, 5)]): [0, 5],
    case("CompoundColumnsToBeUnique", **BOTH): [1, 2],
    case("MulticolumnSumToEqual", **BOTH, sum_total=3): [0, 4, 5],
    case("MulticolumnValuesToBeEqual", **BOTH): [1, 2, 4, 5],
    case("SelectColumnValuesToBeUniqueWithinRecord", **BOTH, ignore_row_if="never"): [0, 3],
    case("ColumnDistinctValuesToBeInSet", "a", value_set=[1, 3]): [1, 2, 5],
    case("ColumnDistinctValuesToEqualSet", "b", value_set=[1, 2]): [4],
    query("SELECT * FROM {batch} WHERE a + b > 5"): [4, 5],
}


def test_each_row_level_expectation_gives_its_failing_rows(play):
    save_suite(open_context(play.root), "orders", list(FAILING_IDS))
    play.contract(suites=["orders"], columns=None, partition_by=None)

    found = play.wap("rows", "orders", play.send(ROWS)["batch"]).json

    wanted = {each.expectation.expectation_type: ids for each, ids in FAILING_IDS.items()}
    assert {name: [row["row"]["id"] for row in found if name in row["checks"]] for name in wanted} == wanted


def test_the_failing_rows_are_tried_for_every_row_level_expectation():
    by_row = (kinds.ColumnMapExpectation, kinds.ColumnPairMapExpectation, kinds.MulticolumnMapExpectation)
    row_level = {each.expectation.expectation_type for each in GENERATED if isinstance(each.expectation, by_row)}

    untried = row_level - {each.expectation.expectation_type for each in FAILING_IDS}

    assert untried == {"expect_column_values_to_be_of_type", "expect_column_values_to_be_in_type_list"}


SECRET = "7713"


def secret_row(part):
    by_kind = {
        pa.types.is_integer: 7713,
        pa.types.is_floating: 7713.0,
        pa.types.is_string: "7713",
        pa.types.is_date: date(7713, 1, 1),
        pa.types.is_timestamp: datetime(7713, 6, 1, tzinfo=UTC),
    }
    row = {field.name: value for field in SCHEMA for is_kind, value in by_kind.items() if is_kind(field.type)}
    return {**row, "part": part, "price": Decimal(7713), "place": {"zip": SECRET, "geo": {"lat": 7713.0}}}


@pytest.mark.parametrize("sensitive", [SCHEMA.names[1:], []], ids=["sensitive", "open"])
def test_no_expectation_reports_a_sensitive_value(embedded, sensitive):
    rows = pa.Table.from_pylist(list(map(secret_row, ["one", "two", "two"])), SCHEMA)
    for name in ("lookup", "twin"):
        embedded.contract(name, columns=None, partition_by=None)
        embedded.send(rows.select(["id", "n", "word"]), name)
    cases = [*GENERATED, *(difference.case for difference in DIFFERENCES)]
    save_suite(open_context(embedded.root), "orders", cases)
    embedded.contract(suites=["orders"], columns=None, partition_by=["part"], sensitive=sensitive)

    partitions = embedded.table().check(rows).to_json()["partitions"]

    assert [len(wap_answers(partition)) for partition in partitions] == [len(cases)] * 2
    checks = [check for partition in partitions for check in partition["checks"]]
    for shown in ("message", "observed", "sample"):
        leaks = [check for check in checks if SECRET in json.dumps(check.get(shown))]
        assert leaks == [] if sensitive else leaks
