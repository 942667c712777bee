"""Expectations about the columns and their types, which the schema answers without a scan."""

from dataclasses import replace
from typing import Annotated, Any

import pyarrow as pa
from pydantic import Field

from wap.core.checks.expectations.domain import Bounds, Domain
from wap.core.checks.model import Check, Outcome
from wap.core.checks.scope import Column
from wap.core.errors import CheckError
from wap.core.model.words import listed
from wap.core.sql.types import a_type, type_name

_INTEGERS = ("IntegralType", "NumericType", "int", "INTEGER")
_FRACTIONS = ("FractionalType", "NumericType")
_TIMESTAMPS = ("TIMESTAMP", "DATETIME", "datetime64", "datetime64[ns]", "datetime64[us]")
# Spark's class comes first. The rest are its base classes, and what pandas and SQL suites call the type.
_TYPE_NAMES = {
    "string": ("StringType", "str", "string", "object", "object_", "O", "VARCHAR", "TEXT", "CHAR", "NVARCHAR"),
    "boolean": ("BooleanType", "bool", "bool_", "BOOLEAN"),
    "tinyint": ("ByteType", "int8", "TINYINT", *_INTEGERS),
    "smallint": ("ShortType", "int16", "SMALLINT", *_INTEGERS),
    "int": ("IntegerType", "int32", *_INTEGERS),
    "bigint": ("LongType", "int64", "int_", "BIGINT", *_INTEGERS),
    "float": ("FloatType", "float32", "float", "REAL", *_FRACTIONS),
    "double": ("DoubleType", "float64", "float", "float_", "DOUBLE", "DOUBLE_PRECISION", *_FRACTIONS),
    "decimal": ("DecimalType", "DECIMAL", "NUMERIC", "NUMBER", *_FRACTIONS),
    "date": ("DateType", "DATE"),
    "timestamp": ("TimestampType", "TIMESTAMP_TZ", "TIMESTAMP_LTZ", *_TIMESTAMPS),
    "timestamp_ntz": ("TimestampNTZType", "TIMESTAMP_NTZ", *_TIMESTAMPS),
    "binary": ("BinaryType", "bytes", "BINARY"),
    "array": ("ArrayType", "list", "ARRAY"),
    "map": ("MapType", "dict"),
    "struct": ("StructType", "STRUCT"),
    "void": ("NullType",),
}
_NOT_ATOMIC = ("array", "map", "struct", "void")
_KNOWN = {"datatype", "atomictype"} | {name.lower() for names in _TYPE_NAMES.values() for name in names}


def _answer(on: Domain, column: Column | None, passed: bool, message: str, observed: Any) -> Check:
    outcome = Outcome(passed, message, observed)
    return replace(on.whole(column, [], lambda: outcome), cause="schema_change")


def _names_of(type_: pa.DataType) -> tuple[str, ...]:
    kind = type_name(type_).partition("(")[0].partition("<")[0]
    return (*_TYPE_NAMES[kind], "DataType", *(() if kind in _NOT_ATOMIC else ("AtomicType",)))


def expect_column_values_to_be_in_type_list(
    on: Domain, column: str, type_list: Annotated[list[str], Field(min_length=1)]
) -> Check:
    subject, expected = on.column(column), {name.lower() for name in type_list}
    if not expected & _KNOWN:
        raise CheckError(f"{listed(type_list)} names no type that wap knows. Use Spark's names, such as LongType")
    names = _names_of(subject.type)
    passed = any(name.lower() in expected for name in names)
    return _answer(
        on, subject, passed, f"{subject.name} is {a_type(names[0])}; expected {' or '.join(type_list)}", names[0]
    )


def expect_column_values_to_be_of_type(on: Domain, column: str, type_: str) -> Check:
    return expect_column_values_to_be_in_type_list(on, column, [type_])


expect_column_type_to_be = expect_column_values_to_be_of_type


def expect_column_to_exist(on: Domain, column: str, column_index: int | None = None) -> Check:
    try:
        name = on.column(column).name
    except CheckError:
        return replace(_answer(on, None, False, f"there is no column {column}", None), column=column)
    placed = column_index is None or _column_names(on.scope.schema)[column_index:][:1] == [name]
    message = f"{name} exists" if placed else f"{name} is not at position {column_index}"
    return _answer(on, on.column(column), placed, message, None)


def expect_table_column_count_to_be_between(
    on: Domain, min_value: float | None = None, max_value: float | None = None
) -> Check:
    bounds, columns = Bounds(min_value, max_value), len(_column_names(on.scope.schema))
    return _answer(on, None, bounds.contain(columns), f"the column count is {columns}; expected {bounds}", columns)


def expect_table_column_count_to_equal(on: Domain, value: int) -> Check:
    return expect_table_column_count_to_be_between(on, value, value)


def expect_table_columns_to_match_ordered_list(on: Domain, column_list: list[str]) -> Check:
    check = expect_table_columns_to_match_set(on, column_list)
    names = _column_names(on.scope.schema)
    passed = list(map(_folded, names)) == list(map(_folded, column_list))
    reordered = check.judge().passed and not passed
    message = f"the columns are in another order: {listed(names)}" if reordered else check.judge().message
    return _answer(on, None, passed, message, names)


def expect_table_columns_to_match_set(on: Domain, column_set: list[str], exact_match: bool = True) -> Check:
    names = _column_names(on.scope.schema)
    missing = _not_among(column_set, names)
    extra = _not_among(names, column_set) if exact_match else []
    faults = [f"{listed(columns)} {fault}" for columns, fault in ((missing, "missing"), (extra, "extra")) if columns]
    message = f"the columns have {' and '.join(faults) or 'the listed names'}"
    return _answer(on, None, not faults, message, sorted(names))


def _not_among(names: list[str], others: list[str]) -> list[str]:
    known = set(map(_folded, others))
    return [name for name in names if _folded(name) not in known]


def _folded(name: str) -> str:
    return name.replace("`", "").lower()


def _column_names(fields: pa.Schema | pa.StructType, parent: str = "") -> list[str]:
    """Lists the columns as Great Expectations on Spark does, with each field of a struct right after the struct."""
    names = []
    for field in fields:
        names.append(parent + field.name)
        names += _column_names(field.type, f"{names[-1]}.") if pa.types.is_struct(field.type) else []
    return names
