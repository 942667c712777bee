from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.core.sql.engines import evaluate, staged
from wap.adapters.engines import open_engine
from wap.core.errors import CheckError
from wap.core.sql.text import any_of, is_in, literal, quote

TEXTS = [
    "",
    "'",
    "''",
    '"',
    "`",
    "\\",
    "\\'",
    "\\n",
    "a\nb\r",
    "\t\x1a\x08",
    "\x001",
    "\\u0041",
    "\\%_",
    "${env:HOME}",
    "{0}",
]
TEXTS += ["-- a", "/* a", ";", "é😀\u2028", "a.b", " a "]
VALUES = [True, -(2**63), 0.1, 5e-324, 1e300, 0.1 + 0.2, float("-inf"), Decimal("0." + "1" * 38), Decimal("9" * 38)]
VALUES += [date(1, 1, 1), datetime(2024, 3, 1, 1, 2, 3, 4), datetime(2024, 3, 1, tzinfo=UTC)]


@pytest.fixture
def engine(play):
    return open_engine(play.engine, play.session)


def test_any_text_is_a_literal_and_a_column_name(engine, tmp_path):
    names = [text for text in TEXTS if text and "\0" not in text]
    table = staged(pa.table({name: [name] for name in names}), tmp_path)

    columns = evaluate(engine, table, [*map(literal, TEXTS), *map(quote, names)])

    assert [column[0].as_py() for column in columns.values()] == TEXTS + names


def test_a_literal_equals_the_value_that_it_came_from_and_not_null(engine, tmp_path):
    table = staged(pa.table({f"v{i}": [value, None] for i, value in enumerate(VALUES)}), tmp_path)

    columns = evaluate(engine, table, [f"v{i} <=> {literal(value)}" for i, value in enumerate(VALUES)])

    assert [sql for sql, column in columns.items() if column.to_pylist() != [True, False]] == []


def test_a_callers_session_substitutes_nothing_in_a_literal(wap_spark):
    assert wap_spark.range(1).selectExpr(literal("${system:user.name}")).first()[0] == "${system:user.name}"


def test_a_time_is_written_in_utc():
    noon = datetime(2024, 3, 1, 12, tzinfo=timezone(timedelta(hours=2)))

    assert literal(noon) == "TIMESTAMP '2024-03-01 10:00:00+00:00'"


def test_a_list_is_not_a_literal():
    with pytest.raises(CheckError, match="a list cannot"):
        literal([1])


def test_nothing_is_in_an_empty_list():
    assert is_in("a", []) == any_of([]) == "FALSE"
