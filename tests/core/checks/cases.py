"""Expectations made with Great Expectations' own classes, and the table of deliberate differences from it."""

import warnings
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone

import great_expectations.expectations as gxe
from great_expectations.expectations.row_conditions import Column, PassThroughCondition

PARAMETERS = {"low": 1, "high": 4.5, "words": ["ant", "é"], "share": 0.5, "since": "2024-03-10T08:00:00"}
NOON_IN_DELHI = datetime(2024, 3, 10, 12, tzinfo=timezone(timedelta(hours=5, minutes=30)))
HAS_A = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
HALVES = {"bins": [0, 0.5, 1], "weights": [0.5, 0.5]}
NESTED = ["place", "place.zip", "place.geo", "place.geo.lat"]


@dataclass(frozen=True, eq=False)
class Case:
    expectation: gxe.Expectation
    on: str  # where Great Expectations runs it: spark, pandas or sqlite

    def __str__(self):
        return f"{self.expectation.expectation_type} {self.expectation.configuration.kwargs} on {self.on}"


def case(name, column=None, *, on="spark", **kwargs):
    kind = getattr(gxe, name if name.endswith("Expectation") else f"Expect{name}")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # conditions as strings
        return Case(kind(**({"column": column} if column else {}), **kwargs), on)


def between(name, column, low=None, high=None, **kwargs):
    return case(f"{name}ToBeBetween", column, min_value=low, max_value=high, **kwargs)


def pair(name, a, b, **kwargs):
    return case(f"ColumnPairValues{name}", column_A=a, column_B=b, **kwargs)


def rows_where(condition, parser=None, on="spark"):
    """The observed value is the number of rows that the condition selects."""
    return between("TableRowCount", None, 5, row_condition=condition, condition_parser=parser, on=on)


def parameter(expression):
    return {"$PARAMETER": expression}


def quantiles(column, shares, ranges, **kwargs):
    stated = {"quantiles": shares, "value_ranges": ranges}
    return case("ColumnQuantileValuesToBeBetween", column, quantile_ranges=stated, **kwargs)


def divergence(column, distribution, **kwargs):
    return case("ColumnKLDivergenceToBeLessThan", column, partition_object=distribution, threshold=0.4, **kwargs)


def query(sql):
    return case("UnexpectedRowsExpectation", unexpected_rows_query=sql)


def comparison(base, other, **kwargs):
    queries = {"base_query": base, "comparison_query": other, "comparison_data_source_name": "warehouse"}
    return case("QueryResultsToMatchComparison", on="sqlite", **queries, **kwargs)


FLAGGED = Column("flag") == True  # noqa: E712
PAIR_IGNORES = ("both_values_are_missing", "either_value_is_missing", "neither")
ROW_IGNORES = ("all_values_are_missing", "any_value_is_missing", "never")

VALUES = [
    *(case("ColumnValuesToNotBeNull", column) for column in ("id", "x", "nothing", "place.geo.lat")),
    case("ColumnValuesToNotBeNull", "n", mostly=0.8),
    case("ColumnValuesToNotBeNull", "n", mostly=0.7, row_condition=FLAGGED),
    case("ColumnValuesToBeNull", "nothing"),
    case("ColumnValuesToBeNull", "x", mostly=0.2),
    *(case("ColumnValuesToBeUnique", column) for column in ("id", "x", "word")),
    case("ColumnValuesToBeUnique", "price", mostly=0.3, row_condition=FLAGGED),
    between("ColumnValues", "n", 0, 5, mostly=0.6),
    between("ColumnValues", "n", 0, 5, strict_min=True),
    between("ColumnValues", "n", 0.5, 5, strict_max=True, row_condition=FLAGGED),
    between("ColumnValues", "x", 0),
    between("ColumnValues", "x", None, 2.5, strict_max=True),
    between("ColumnValues", "single", 0.1, 1.25, strict_min=True),
    between("ColumnValues", "price", 0.1, 2.5),
    between("ColumnValues", "nothing", 0, 1),
    between("ColumnValues", "place.geo.lat", 0.2, 0.9),
    between("ColumnValues", "day", date(2024, 3, 2), date(2024, 3, 4), strict_max=True),
    between("ColumnValues", "at", datetime(2024, 3, 10, 7), datetime(2024, 3, 10, 12)),
    between("ColumnValues", "at", NOON_IN_DELHI),
    between("ColumnValues", "at", None, date(2024, 3, 10)),
    case("ColumnValuesToBeInSet", "word", value_set=["ant", "é", "🙂", "it's", "a\\b", ""], mostly=0.4),
    case("ColumnValuesToBeInSet", "n", value_set=[1, 2.0, 3.5]),
    case("ColumnValuesToBeInSet", "n", value_set=["1", "2"]),
    case("ColumnValuesToBeInSet", "big", value_set=[2**62 + 1]),
    case("ColumnValuesToBeInSet", "x", value_set=[0, 0.1, 2.5]),
    case("ColumnValuesToBeInSet", "single", value_set=[0.1, 0.5]),
    case("ColumnValuesToBeInSet", "price", value_set=[0.1, 3]),
    case("ColumnValuesToBeInSet", "flag", value_set=[True]),
    case("ColumnValuesToBeInSet", "day", value_set=[date(2024, 3, 1), "2024-03-02"]),
    case("ColumnValuesToBeInSet", "place.zip", value_set=["02134"]),
    case("ColumnValuesToBeInSet", "word", value_set=[]),
    case("ColumnValuesToNotBeInSet", "word", value_set=["ant", "日本語"], mostly=0.9),
    case("ColumnValuesToNotBeInSet", "x", value_set=[0.0, 40]),
    between("ColumnValueLengths", "word", 1, 3),
    between("ColumnValueLengths", "word", 1, 4, strict_min=True, strict_max=True, mostly=0.5),
    between("ColumnValueLengths", "n", None, 1),
    case("ColumnValueLengthsToEqual", "place.zip", value=5),
    case("ColumnValueLengthsToEqual", "word", value=1),
    *(case("ColumnValuesToMatchRegex", "code", regex=r) for r in (r"^[A-Z]{2}-\d+$", r"(?i)ab\W", r"^(?!AB)\w")),
    case("ColumnValuesToMatchRegex", "word", regex=r"^\p{L}+$", mostly=0.5),
    case("ColumnValuesToMatchRegex", "n", regex=r"^\d$"),
    case("ColumnValuesToNotMatchRegex", "word", regex=r"^.$"),
    case("ColumnValuesToMatchRegexList", "code", regex_list=["^AB", r"\d{3}"]),
    case("ColumnValuesToMatchRegexList", "code", regex_list=["^AB", "-"], match_on="all"),
    case("ColumnValuesToNotMatchRegexList", "word", regex_list=[r"\s", "'"]),
    case("ColumnValuesToMatchLikePattern", "code", like_pattern="__-%", on="sqlite"),
    case("ColumnValuesToMatchLikePattern", "word", like_pattern="%!%", escape="!", on="sqlite"),
    case("ColumnValuesToNotMatchLikePattern", "word", like_pattern="_", mostly=0.8, on="sqlite"),
    case("ColumnValuesToMatchLikePatternList", "code", like_pattern_list=["%12", "7"], on="sqlite"),
    case("ColumnValuesToMatchLikePatternList", "code", like_pattern_list=["%2", "%-%"], match_on="all", on="sqlite"),
    case("ColumnValuesToNotMatchLikePatternList", "word", like_pattern_list=["%'%", "日%"], on="sqlite"),
    case("ColumnValuesToBeJsonParseable", "ragged"),
    case("ColumnValuesToMatchJsonSchema", "document", json_schema=HAS_A, mostly=0.1),
    case("ColumnValuesToMatchStrftimeFormat", "stamp", strftime_format="%Y-%m-%d"),
    case("ColumnValuesToBeDateutilParseable", "stamp", on="pandas"),
    case("ColumnValuesToBeIncreasing", "id", strictly=True),
    case("ColumnValuesToBeIncreasing", "n", mostly=0.5, row_condition=FLAGGED),
    case("ColumnValuesToBeIncreasing", "x"),
    case("ColumnValuesToBeDecreasing", "m", strictly=True),
    case("ColumnValueZScoresToBeLessThan", "n", threshold=1.3, double_sided=True),
    case("ColumnValueZScoresToBeLessThan", "price", threshold=0.7, double_sided=False, row_condition=FLAGGED),
    case("ColumnValuesToNotBeOutliers", "price"),
    case("ColumnValuesToNotBeOutliers", "lat", multiplier=0.2, row_condition=FLAGGED),
    case("ColumnValuesToNotBeOutliers", "tenth", method="std", row_condition=Column("id") < 2),
    case("ColumnValuesToNotBeOutliers", "price", method="std", multiplier=1.1),
]
ROWS = [
    *(pair("AToBeGreaterThanB", "n", "m", ignore_row_if=ignore, mostly=0.6) for ignore in PAIR_IGNORES),
    pair("AToBeGreaterThanB", "x", "y", or_equal=True),
    pair("AToBeGreaterThanB", "price", "n", or_equal=True, row_condition=FLAGGED),
    *(pair("ToBeEqual", "n", "m", ignore_row_if=ignore, mostly=0.1) for ignore in PAIR_IGNORES),
    pair("ToBeEqual", "x", "y"),
    pair("ToBeEqual", "lat", "place.geo.lat"),
    *(
        pair("ToBeInSet", "flag", "m", value_pairs_set=[(True, 1), (False, 2), (True, None)], ignore_row_if=ignore)
        for ignore in PAIR_IGNORES
    ),
    *(case("CompoundColumnsToBeUnique", column_list=["n", "flag"], ignore_row_if=ignore) for ignore in ROW_IGNORES),
    *(case("MulticolumnSumToEqual", column_list=["n", "m"], sum_total=4, ignore_row_if=i) for i in ROW_IGNORES),
    case("MulticolumnSumToEqual", column_list=["price", "n"], sum_total=3, mostly=0.05),
    case("MulticolumnSumToEqual", column_list=["x", "y"], sum_total=2.5),
    *(case("MulticolumnValuesToBeEqual", column_list=["m", "small", "n"], ignore_row_if=i) for i in ROW_IGNORES),
    *(
        case("SelectColumnValuesToBeUniqueWithinRecord", column_list=["n", "m", "x"], ignore_row_if=ignore)
        for ignore in ROW_IGNORES
    ),
]
AGGREGATES = [
    *(
        between(f"Column{statistic}", column, 0, 5)
        for statistic in ("Min", "Max", "Sum", "Mean", "Stdev")
        for column in ("n", "x", "y", "single", "price", "nothing")
    ),
    between("ColumnMin", "id", 0, strict_min=True),
    between("ColumnMax", "m", None, 5, strict_max=True, row_condition=FLAGGED),
    between("ColumnMax", "place.geo.lat", 0.5),
    between("ColumnMin", "day", date(2024, 3, 2)),
    between("ColumnMax", "at", None, datetime(2024, 3, 10, 13)),
    between("ColumnMax", "at", None, date(2024, 3, 10)),
    between("ColumnMax", "stamp", None, date(2024, 3, 1), row_condition=Column("stamp").is_in(["2024-3-1"])),
    between("ColumnSum", "big", 0),
    *(between("ColumnMedian", column, 1, 2.5) for column in ("n", "x", "price", "nothing")),
    quantiles("x", [0.0, 0.25, 0.5, 0.9, 1.0], [[None, 0], [-9, 9], [-9, 9], [0, None], [None, None]]),
    quantiles("id", [0.1, 0.3, 0.7], [[0, 9], [0, 99], [0, 99]], row_condition=FLAGGED),
    quantiles("tenth", [0.5], [[0.100001, 1]]),
    *(between("ColumnUniqueValueCount", column, 2, 9) for column in ("word", "x", "nothing")),
    *(between("ColumnProportionOfUniqueValues", column, 0.3, 1, strict_max=True) for column in ("word", "nothing")),
    *(between("ColumnProportionOfNonNullValues", column, 0.8) for column in ("x", "nothing")),
    between("ColumnProportionOfNonNullValues", "n", 0.8, row_condition=FLAGGED),
    case("ColumnDistinctValuesToBeInSet", "word", value_set=["ant", "Ant", "é"]),
    case("ColumnDistinctValuesToBeInSet", "x", value_set=[0, 0.1]),
    case("ColumnDistinctValuesToContainSet", "word", value_set=["ant", "Ant"]),
    case("ColumnDistinctValuesToEqualSet", "flag", value_set=[True, False]),
    case("ColumnMostCommonValueToBeInSet", "flag", value_set=[True]),
    case("ColumnMostCommonValueToBeInSet", "n", value_set=[0, 1, 2, 3], ties_okay=True),
    case("ColumnMostCommonValueToBeInSet", "word", value_set=["ant", "Ant", "bee", "é"]),
    divergence("m", {"values": [0, 1, 2, 3], "weights": [0.25] * 4}, tail_weight_holdout=0.2),
    divergence("n", {"bins": [0, 2, 5], "weights": [0.4, 0.6]}, tail_weight_holdout=0.2, row_condition=FLAGGED),
    divergence("price", {"bins": [0, 2.5, 10], "weights": [0.4, 0.6]}, tail_weight_holdout=0.2),
    between("TableRowCount", None, 1, 30, strict_min=True),
    case("TableRowCountToEqual", value=1),
]
SHAPE = [
    *(case("ColumnToExist", column) for column in ("word", "place.geo.lat", "absent")),
    *(case("ColumnToExist", column, column_index=index) for column, index in (("id", 1), ("id", 2), ("lat", 26))),
    case("ColumnValuesToBeOfType", "n", type_="LongType"),
    case("ColumnValuesToBeOfType", "m", type_="LongType"),
    case("ColumnValuesToBeOfType", "word", type_="AtomicType"),
    case("ColumnValuesToBeOfType", "place.zip", type_="StringType"),
    case("ColumnTypeToBe", "price", type_="DecimalType"),
    case("ColumnTypeToBe", "day", type_="TimestampType"),
    *(
        case("ColumnValuesToBeInTypeList", column, type_list=["FractionalType", "TimestampType", "StructType"])
        for column in ("single", "at", "place", "small", "flag")
    ),
    between("TableColumnCount", None, 1, 24),
    case("TableColumnCountToEqual", value=27),
    case("TableColumnsToMatchOrderedList", column_list=["part", "id"]),
    *(case("TableColumnsToMatchSet", column_set=["id", *NESTED], exact_match=exact) for exact in (True, False, None)),
]
QUERIES = [
    query("SELECT * FROM {batch} WHERE n > m AND word RLIKE '^[a-z]{{3}}$'"),
    query("SELECT * FROM {batch} WHERE x > 3;"),
    query("SELECT n, count(*) AS copies FROM {batch} GROUP BY n HAVING count(*) > 3"),
    case("TableRowCountToEqualOtherTable", other_table_name="lookup", on="sqlite"),
    comparison("SELECT id FROM {batch} WHERE id < 1", "SELECT id FROM lookup"),
    comparison("SELECT n, word FROM {batch}", "SELECT n, word FROM twin", mostly=0.5),
]
CONDITIONS = [
    *map(rows_where, [Column("n") > 2, Column("n") <= 2.5, Column("x") >= 0, Column("price") < 2.5]),
    *map(rows_where, [Column("word") == "it's", Column("word") != "é", Column("place.zip") == "02134"]),
    *map(rows_where, [Column("day") >= "2024-03-03", Column("at") < "2024-03-10T12:00:00+05:30"]),
    *map(rows_where, [Column("n").is_in([1, 2]), Column("word").is_not_in(["ant", "🙂"])]),
    *map(rows_where, [Column("x").is_null(), Column("place.geo").is_not_null()]),
    *map(rows_where, [Column("n") < Column("m"), Column("x") != Column("y")]),
    rows_where((Column("n") > 0) & FLAGGED | Column("m").is_null()),
    rows_where(PassThroughCondition(pass_through_filter="n % 2 = 0 AND word LIKE '%a%'")),
    rows_where(PassThroughCondition(pass_through_filter="(n > 1) & ~(m == 2)"), on="pandas"),
    *(rows_where(text, "great_expectations") for text in ('col("n") >= 2', 'col("word")=="ant"', 'col("x").notNull()')),
    rows_where('col("day") > date("2024-03-02")', "great_expectations__experimental__"),
    *(rows_where(text, "spark") for text in ('word != "ant"', "place.geo.lat > 0.5 or isnan(x)", "hour(at) < 9")),
    *(
        rows_where(text, "pandas", on="pandas")
        for text in (
            'word != "ant"',
            "x > 0",
            "x.isna() | `n` in [1, 2]",
            "0 < n <= m + 1 and not m.isin([3])",
            'code.str.startswith("AB") or word.str.contains("^.n")',
        )
    ),
]
WITH_PARAMETERS = [
    between("ColumnValues", "n", parameter("low"), parameter("high"), mostly=parameter("share")),
    between("ColumnValues", "n", parameter("-low + 2 ^ 2 / 8"), parameter("trunc(high * 1.1)")),
    between("ColumnValues", "at", parameter("since - timedelta(hours=2)"), parameter("now()")),
    case("ColumnValuesToBeInSet", "word", value_set=parameter("words")),
]
GENERATED = [*VALUES, *ROWS, *AGGREGATES, *SHAPE, *QUERIES, *CONDITIONS, *WITH_PARAMETERS]

FLIGHTS = [
    case("ColumnValuesToNotBeNull", "dep_time", mostly=0.9),
    between("ColumnValues", "dep_delay", -15, 120, mostly=0.95, row_condition=Column("origin") == "JFK"),
    case("ColumnValuesToMatchRegex", "tailnum", regex=r"^N\d{3}[A-Z]{2}$", mostly=0.7),
    case("ColumnValuesToBeInSet", "carrier", value_set=["UA", "AA", "DL", "B6", "EV"], mostly=0.7),
    case("CompoundColumnsToBeUnique", column_list=["tailnum", "origin"]),
    pair("AToBeGreaterThanB", "arr_time", "dep_time", mostly=0.95),
    case("ColumnValuesToNotBeOutliers", "arr_delay", multiplier=3),
    *(between(f"Column{statistic}", "arr_delay", 0, 20) for statistic in ("Mean", "Median", "Stdev")),
    quantiles("distance", [0.05, 0.5, 0.95], [[100, 250], [700, 900], [2000, 2600]]),
    case("ColumnMostCommonValueToBeInSet", "dest", value_set=["ATL", "ORD"]),
    divergence("origin", {"values": ["EWR", "JFK", "LGA"], "weights": [0.36, 0.33, 0.31]}),
    between("TableRowCount", None, 800, 1000),
]
WEATHER = [
    case("ColumnValuesToNotBeNull", "pressure", mostly=0.8),
    between("ColumnValues", "humid", 40, 100, strict_max=True),
    pair("AToBeGreaterThanB", "temp", "dewp", or_equal=True),
    case("ColumnValueZScoresToBeLessThan", "wind_speed", threshold=2, double_sided=True),
    *(between(f"Column{statistic}", "precip", 0, 1) for statistic in ("Sum", "Mean", "Max")),
    between("ColumnMin", "time_hour", datetime(2013, 2, 8, 5)),
    case("ColumnDistinctValuesToEqualSet", "origin", value_set=["EWR", "JFK", "LGA"]),
    case("TableColumnsToMatchSet", column_set=["origin", "temp"], exact_match=False),
]

ERROR = "error"


@dataclass(frozen=True)
class Difference:
    """wap answers `case` otherwise than Great Expectations does, and as Great Expectations answers `like`."""

    name: str  # its row in docs/reference/expectations.md
    case: Case
    like: Case | str  # or ERROR


DIFFERENCES = [
    Difference(
        "Null in a set",
        case("ColumnValuesToBeInSet", "n", value_set=[1, None]),
        case("ColumnValuesToBeInSet", "n", value_set=[1]),
    ),
    Difference(
        "Repeats in a set",
        case("ColumnDistinctValuesToContainSet", "id", value_set=[0, 0]),
        case("ColumnDistinctValuesToContainSet", "id", value_set=[0]),
    ),
    Difference(
        "Increasing and decreasing",
        case("ColumnValuesToBeIncreasing", "at"),
        case("ColumnValuesToBeIncreasing", "at", on="pandas"),
    ),
    Difference(
        "Increasing and decreasing",
        case("ColumnValuesToBeDecreasing", "price"),
        case("ColumnValuesToBeDecreasing", "price", row_condition=Column("price").is_not_null()),
    ),
    Difference(
        "Outliers and z-scores",
        case("ColumnValueZScoresToBeLessThan", "x", threshold=100, double_sided=True),
        between("ColumnValues", "x", -1e9, 1e9),
    ),
    Difference(
        "Outliers and z-scores",
        case("ColumnValuesToNotBeOutliers", "y", method="std", multiplier=100),
        between("ColumnValues", "y", -1e9, 1e9),
    ),
    Difference(
        "Outliers and z-scores",
        case("ColumnValuesToNotBeOutliers", "x", multiplier=100, row_condition=Column("id") < 3),
        between("ColumnValues", "x", -1e9, 1e9, row_condition=Column("id") < 3),
    ),
    Difference("Rounding", between("ColumnSum", "tenth", 0, 0.3), between("ColumnSum", "exact_tenth", 0, 0.3)),
    Difference("Letter case of names", case("ColumnToExist", "WORD"), case("ColumnToExist", "word")),
    Difference(
        "Type names",
        case("ColumnValuesToBeInTypeList", "n", type_list=["int64", "BIGINT"]),
        case("ColumnValuesToBeInTypeList", "n", type_list=["LongType"]),
    ),
    Difference("A check that raises", between("ColumnMean", "word", 0), ERROR),
    Difference("A check that raises", between("ColumnValues", "stamp", date(2024, 1, 1)), ERROR),
    Difference("A check that raises", case("ColumnValuesToNotBeNull", "absent"), ERROR),
    Difference(
        "Other tables",
        case("TableRowCountToEqualOtherTable", other_table_name="twin", on="sqlite"),
        case("TableRowCountToEqualOtherTable", other_table_name="twin_partition", on="sqlite"),
    ),
    Difference(
        "LIKE",
        case("ColumnValuesToMatchLikePattern", "word", like_pattern="a%", on="sqlite"),
        case("ColumnValuesToMatchRegex", "word", regex="^a"),
    ),
    Difference("Whole quantiles", quantiles("n", [0, 1], [[0, 9]] * 2), quantiles("n", [0.0, 1.0], [[0, 9]] * 2)),
    Difference("Small integers", between("ColumnMean", "small", 2), between("ColumnMean", "m", 2)),
    Difference("Nested fields", between("ColumnMean", "place.geo.lat", 0.5), between("ColumnMean", "lat", 0.5)),
    Difference("Nested fields", divergence("place.geo.lat", HALVES), divergence("lat", HALVES)),
    Difference(
        "Time zones",
        between("ColumnMin", "at", NOON_IN_DELHI),
        between("ColumnMin", "at", datetime(2024, 3, 10, 6, 30)),
    ),
    Difference(
        "Text that is not JSON",
        case("ColumnValuesToMatchJsonSchema", "ragged", json_schema=HAS_A),
        case("ColumnValuesToMatchJsonSchema", "mended", json_schema=HAS_A),
    ),
]
NO_ROWS = "No rows"


def needs_rows(each):
    """It is `error` in a partition with no rows. A query that only filters the batch is not."""
    if isinstance(each.expectation, gxe.UnexpectedRowsExpectation):
        return not each.expectation.unexpected_rows_query.startswith("SELECT * FROM {batch} WHERE")
    others = (gxe.ExpectQueryResultsToMatchComparison, gxe.ExpectTableRowCountToEqualOtherTable)
    return isinstance(each.expectation, (gxe.ExpectColumnKLDivergenceToBeLessThan, *others))
