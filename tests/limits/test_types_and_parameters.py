import json

import pyarrow as pa
import pytest

from tests.limits.shapes import nested, refusal
from wap.core.errors import UsageError
from wap.core.sql.types import MAX_TYPE_LEVELS, parse_type


@pytest.mark.parametrize(
    ("type_", "complaint"),
    [
        (nested("array<@>", MAX_TYPE_LEVELS + 1, "int"), "limit of 32 levels"),
        (nested("date(@)", 40, "1"), "not a type"),
        (f"array<`{nested('date(@)', 40, '1')}`>", "not a type"),
    ],
    ids=["deep", "calls", "quoted"],
)
def test_a_type_past_the_limit_is_refused(embedded, type_, complaint):
    embedded.contract(columns={"day": type_})

    assert complaint in refusal(embedded)


@pytest.mark.parametrize(("type_", "value"), [("struct<`a (<b`:@>", '{"a (<b": @}'), ("array<@>", "[@]")])
def test_the_deepest_type_is_published(play, type_, value):
    deepest, row = nested(type_, MAX_TYPE_LEVELS, "int"), json.loads(nested(value, MAX_TYPE_LEVELS, "1"))
    play.contract(partition_by=None, columns={"deep": deepest})

    play.send(pa.table({"deep": pa.array([row], parse_type(deepest))}))

    assert play.published() == [{"deep": row}]


def test_a_callers_session_substitutes_nothing_in_a_column_name(spark):
    spark.contract(partition_by=None, columns=None)

    with pytest.raises(UsageError, match="as a variable"):
        spark.send(pa.table({"${system:user.name}": [1]}))


def test_a_parameter_past_the_limit_is_refused(embedded):
    assert "--parameter a is nested too deeply" in refusal(embedded, "--parameter", "a=" + "[" * 100_000)
