import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.sql.engines import evaluate, staged
from wap.adapters.engines import open_engine
from wap.core.sql.casts import cast_advice, lossless_cast, type_guesses
from wap.core.sql.types import parse_type, type_name

TEN = datetime(2024, 3, 1, 10, tzinfo=UTC)
INF = float("inf")
# For each type: the texts that it takes, with their values, and then those that it must set aside.
FROM_TEXT = {
    "int": (
        {"1": 1, " -7 ": -7, "+007": 7, "3.0": 3, "3.": 3},
        ["1.5", "2147483648", "0x10", "1_000", "1,000", "", "\u0661"],
    ),
    "decimal(5,2)": (
        {
            "2.340": Decimal("2.34"),
            ".5": Decimal("0.5"),
            "0E-8": 0,
            "1.5E+2": 150,
            "1." + "0" * 50: 1,
            "-999.99": Decimal("-999.99"),
        },
        ["1.005", "1000", "1e-3", "1.234e0", "1e3", ".", "NaN"],
    ),
    "double": (
        {
            "1e3": 1000,
            "0.1": 0.1,
            "1.0E7": 1e7,
            "0.30000000000000004": 0.1 + 0.2,
            "-inf": -INF,
            "5e-324": 5e-324,
            "0e0": 0,
        },
        ["9007199254740993", "9007199254740993.0", "0.12345678901234567890", "1e400", "1e-400", "1d", "0x1p3", "1,5"],
    ),
    "float": ({"0.5": 0.5, "16777216": 2**24, "1234567.9": 1234567.875}, ["16777217", "1234567.89", "1e39", "1e-50"]),
    "boolean": ({"true": True, "FALSE": False, "Y": True, "0": False}, ["2", "on", "truth"]),
    "date": (
        dict.fromkeys(["2024-03-01", "2024-3-1", "2024-03-01 00:00:00", "2024-03-01T00:00Z"], date(2024, 3, 1)),
        ["2024-03-01 10:00", "2024-03-01T00:00:00+02:00", "2024-02-30", "2024", "0000-01-01", "01/03/2024", "today"],
    ),
    "timestamp": (
        {
            **dict.fromkeys(
                ["2024-03-01T10:00Z", "2024-03-01 10:00", "2024-03-01T12:00+02:00", "2024-03-01 10:00 UTC"], TEN
            ),
            **dict.fromkeys(
                ["2024-03-01 04:30:00 -0530", "2024-03-01 11:00:00+01", "2024-03-01 10:00:00.000000000"], TEN
            ),
            "2024-03-01T10:00:00.5Z": TEN.replace(microsecond=500_000),
        },
        ["2024-03-01 10:00:00.0000001", "2024-03-01 24:00:00", "2024-03-01 10:00:00 EST", "10:00", "2024-02-30 10:00"],
    ),
    "timestamp_ntz": (
        {"2024-03-01T10:00": TEN.replace(tzinfo=None)},
        ["2024-03-01T10:00:00Z", "2024-03-01 10:00:00+02:00"],
    ),
}
# The source type, the target type, a value that is kept, and values that are set aside.
RETYPED = [
    ("bigint", "int", 7, [2**31]),
    ("bigint", "double", 2**53, [2**53 + 1, 2**63 - 1]),
    ("int", "float", 2**24, [2**24 + 1, 2**31 - 1]),
    ("double", "bigint", 3.0, [1.5, 2.0**63, INF, float("nan")]),
    ("double", "float", 0.5, [0.1, 1e300]),
    ("double", "decimal(5,2)", 2.25, [1.005, 1000.0, float("nan")]),
    ("decimal(6,3)", "decimal(4,2)", Decimal("2.340"), [Decimal("2.345"), Decimal("100"), Decimal("99.999")]),
    ("decimal(20,0)", "double", Decimal(5), [Decimal(2**53 + 1)]),
    ("timestamp", "date", TEN.replace(hour=0), [TEN]),
]
GUESSES = {
    **{"12": "bigint", "-1.5": "double", "1.0E7": "double", "1e-05": "double", "NaN": "double", "True": "boolean"},
    **{"2024-03-01": "date", "2024-03-01T10:00Z": "timestamp", "2024-03-01 10:00:00.5": "timestamp"},
    **dict.fromkeys(["00501", "+1", "12E45", "1" * 19, "0.12345678901234567890", "y", "2024-02-30", "2024-3-1"]),
}


def kept(cast):
    """The value, or null where the row would be set aside."""
    return f"CASE WHEN {cast.fits or 'TRUE'} THEN {cast.value} END"


@pytest.fixture
def engine(play):
    return open_engine(play.engine, play.session)


def test_text_is_cast_exactly_or_set_aside(engine, tmp_path):
    expected = {name: {**good, **dict.fromkeys(bad)} for name, (good, bad) in FROM_TEXT.items()}
    texts = [text for cases in expected.values() for text in cases]
    casts = [lossless_cast("s", pa.string(), parse_type(name), stated=True) for name in expected]

    columns = evaluate(engine, staged(pa.table({"s": texts}), tmp_path), map(kept, casts)).values()

    found = {name: dict(zip(texts, c.to_pylist(), strict=True)) for name, c in zip(expected, columns, strict=True)}
    assert {name: {text: found[name][text] for text in cases} for name, cases in expected.items()} == expected


def test_a_value_changes_type_only_if_it_stays_the_same(engine, tmp_path):
    columns, casts = {}, []
    for i, (source, target, good, bad) in enumerate(RETYPED):
        columns[f"v{i}"] = pa.array([good, *bad, *[None] * (4 - len(bad))], parse_type(source))
        casts.append(lossless_cast(f"v{i}", parse_type(source), parse_type(target), stated=True))

    found = evaluate(engine, staged(pa.table(columns), tmp_path), map(kept, casts)).values()

    values = [good.date() if target == "date" else good for _, target, good, _ in RETYPED]
    assert [column.to_pylist() for column in found] == [[value, *[None] * 4] for value in values]


def test_a_type_is_guessed_only_where_it_loses_nothing(engine, tmp_path):
    tests = type_guesses("s", times_only=False)
    casts = [f"{kept(lossless_cast('s', pa.string(), type_, stated=False))} IS NOT NULL" for type_ in tests]

    columns = evaluate(engine, staged(pa.table({"s": list(GUESSES)}), tmp_path), [*tests.values(), *casts])

    def first(row):
        return next((type_name(type_) for type_, test in tests.items() if columns[test][row].as_py()), None)

    assert {text: first(row) for row, text in enumerate(GUESSES)} == GUESSES
    for test, cast in zip(tests.values(), casts, strict=True):
        assert all(columns[cast].filter(columns[test]).to_pylist())


def test_leading_zeros_make_a_number_only_by_contract(tmp_path):
    casts = [kept(lossless_cast("s", pa.string(), pa.int64(), stated=stated)) for stated in (True, False)]

    found = evaluate(open_engine("embedded"), staged(pa.table({"s": ["00501"]}), tmp_path), casts)

    assert [column[0].as_py() for column in found.values()] == [501, None]


@settings(derandomize=True, database=None, deadline=None, max_examples=12)
@given(
    st.lists(
        st.from_regex(r"-?[0-9]{1,4}(\.[0-9]{1,4}0{0,3})?([eE]-?[0-9])?", fullmatch=True), min_size=60, max_size=60
    )
)
def test_a_number_that_is_kept_is_the_number_that_was_written(tmp_path_factory, texts):
    table = staged(pa.table({"s": texts}), tmp_path_factory.mktemp("numbers"))
    types = map(parse_type, ["smallint", "decimal(5,2)", "decimal(38,18)", "double"])
    casts = [kept(lossless_cast("s", pa.string(), type_, stated=True)) for type_ in types]

    *exact, doubles = (column.to_pylist() for column in evaluate(open_engine("embedded"), table, casts).values())

    assert [Decimal(repr(value)) for value in doubles] == [*map(Decimal, texts)]
    for values in exact:
        assert [text for text, value in zip(texts, values, strict=True) if value not in (None, Decimal(text))] == []


@pytest.mark.parametrize(("text", "name"), GUESSES.items())
def test_an_example_never_rules_out_its_own_type(text, name):
    left = [type_name(type_) for type_ in type_guesses("s", times_only=False, example=f" {text}")]
    assert len(left) <= 2
    assert name is None or name in left


@pytest.mark.parametrize(
    ("target", "example", "lines"),
    [
        ("date", "3/1/2024", ['dates: ["%d/%m/%Y"]', 'dates: ["%m/%d/%Y"]']),
        ("timestamp", "1/23/20 17:00", ['dates: ["%m/%d/%y"]']),
        ("date", "24.03.13", ['dates: ["%d.%m.%y"]', 'dates: ["%y.%m.%d"]']),
        ("date", "1-Mar-24", ['dates: ["%d-%b-%y"]']),
        ("bigint", "1,200", ['decimal: "."', 'decimal: ","']),
        ("bigint", '"1.200"', ['decimal: "."', 'decimal: ","']),
        ("double", "#N/A", ["nulls: ['#N/A']"]),
        ("bigint", "4.5", []),
        ("date", None, []),
    ],
)
def test_advice_offers_each_format_that_would_read_the_value(target, example, lines):
    assert re.findall(r"format: \{(.*?)\}", cast_advice(parse_type(target), example)) == lines
