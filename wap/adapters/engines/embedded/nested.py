"""Translates the functions of structs, arrays and maps."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.casts import cast, coerce, common_type, implicit
from wap.adapters.engines.embedded.errors import Unlisted, refusal
from wap.adapters.engines.embedded.logic import comparable, condition
from wap.adapters.engines.embedded.terms import (
    NULL,
    Function,
    Term,
    constant_text,
    identifier,
    named,
    once,
    require,
    text,
)
from wap.adapters.engines.embedded.types import BOOLEAN, INT, VOID
from wap.core.errors import QueryError
from wap.core.sql.types import a_type, find_field, type_name


def field(value: Term, name: str) -> Term:
    if value.type == VOID:
        return value
    if kinds.is_list(value.type) or kinds.is_map(value.type):
        raise refusal(f"the field {name} of {type_name(value.type)} (take one element, with brackets)")
    if (found := find_field(require(value, kinds.is_struct, "a struct").type, name)) is None:
        raise QueryError(f"{type_name(value.type)} has no field {name}")
    return Term(f"struct_extract({value.sql}, {text(found.name)})", found.type)


def _element_type(array: Term) -> pa.DataType:
    return VOID if require(array, kinds.is_list, "an array").type == VOID else array.type.value_type


def _key(mapping: Term, key: Term) -> str:
    if common_type([key, Term("", mapping.type.key_type)]) != mapping.type.key_type:
        raise refusal(f"{a_type(key.type)} as a key of {type_name(mapping.type)}")
    return cast(key, mapping.type.key_type).sql


def element(value: Term, index: Term, *, first: int, or_null: bool) -> Term:
    """Looks up an index or a key. Indexes count from `first`, and if that is 1, negative ones count from the end."""
    if value.type == VOID:
        return value
    if kinds.is_map(value.type):
        return Term(f"map_extract_value({value.sql}, {_key(value, index)})", value.type.item_type)
    if kinds.is_struct(value.type) and index.constant is not None:
        return field(value, index.constant)

    def body(array: str, n: str) -> str:
        failure = "error('an index is outside its array')"
        outside = f"abs({n}) > len({array})" if first else f"{n} NOT BETWEEN 0 AND len({array}) - 1"
        return (
            f"CASE WHEN {array} IS NULL THEN NULL WHEN {n} = 0 AND {bool(first)} THEN {failure}"
            f" WHEN {outside} THEN {'NULL' if or_null else failure} ELSE list_extract({array}, {n} + {1 - first}) END"
        )

    return Term(once(body, value.sql, implicit(index, INT).sql), _element_type(value))


def _size(value: Term) -> Term:
    require(value, lambda type_: kinds.is_list(type_) or kinds.is_map(type_), "an array or a map")
    return Term(f"{'cardinality' if kinds.is_map(value.type) else 'len'}({value.sql})::INTEGER", INT)


def _array(first: Term, *rest: Term) -> Term:
    values = coerce([first, *rest])
    return Term(f"list_value({', '.join(value.sql for value in values)})", pa.list_(values[0].type))


def _contains(array: Term, value: Term) -> Term:
    item, sought = comparable([Term("_wap_item", _element_type(array)), value])
    items = array.sql if item.sql == "_wap_item" else f"list_transform({array.sql}, lambda _wap_item: {item.sql})"

    def body(a: str, x: str) -> str:  # where it is not found, a null might have been it
        no_nulls = f"{x} IS NOT NULL AND list_count({a}) = len({a})"
        return f"CASE WHEN list_contains({a}, {x}) THEN TRUE WHEN {no_nulls} THEN FALSE END"

    return Term(once(body, items, sought.sql), BOOLEAN)


def _min_or_max(name: str) -> Function:
    return lambda array: comparable([Term(f"{name}({array.sql})", _element_type(array))])[0]


def _distinct(array: Term) -> Term:
    if kinds.is_floating(_element_type(array)) or kinds.is_nested(_element_type(array)):
        raise refusal(f"array_distinct() of {type_name(array.type)}")
    kept = once(lambda a: f"list_filter({a}, lambda _wap_x, _wap_i: list_position({a}, _wap_x) = _wap_i)", array.sql)
    return Term(kept, array.type)


def _join(array: Term, separator: Term) -> Term:
    if _element_type(array) not in (pa.string(), VOID):
        raise Unlisted("of anything but text")
    between = text(constant_text(separator))

    def body(a: str) -> str:  # with no texts to join, DuckDB gives null
        return (
            f"CASE WHEN {a} IS NOT NULL THEN coalesce(list_aggregate({a}::VARCHAR[], 'string_agg', {between}), '') END"
        )

    return Term(once(body, array.sql), pa.string())


def _of_map(name: str, part: str, mapping: Term) -> Term:
    known = require(mapping, kinds.is_map, "a map").type != VOID
    return Term(f"{name}({mapping.sql})", pa.list_(getattr(mapping.type, part)) if known else VOID)


def _named_struct(first: Term, *rest: Term) -> Term:
    names, values = [constant_text(name) for name in (first, *rest[1::2])], rest[::2]
    if len(names) != len(values):
        raise QueryError("named_struct() needs a value after each name")
    if len(set(map(str.lower, names)) - {""}) != len(names):
        raise Unlisted("with a name that is empty or repeated")
    fields = ", ".join(f"{identifier(name)} := {value.sql}" for name, value in zip(names, values, strict=True))
    return Term(f"struct_pack({fields})", pa.struct(zip(names, (value.type for value in values), strict=True)))


def _map_from_arrays(keys: Term, values: Term) -> Term:
    key_type, item_type = _element_type(keys), _element_type(values)
    if key_type == VOID:  # as it is while a rule is vetted
        return NULL
    return Term(f"map({keys.sql}, {values.sql})", pa.map_(key_type, item_type))


def over_elements(name: str, array: Term, variable: str, body: Callable[[Term], Term]) -> Term:
    """Translates `transform` or `forall`. `body` translates the lambda's own SQL, given its variable."""
    result = body(Term(variable, _element_type(array)))
    if name == "transform":
        return Term(f"list_transform({array.sql}, lambda {variable}: {result.sql})", pa.list_(result.type))

    def all_true(truths: str) -> str:  # a null among them might have been false
        unknown = f"list_count({truths}) < len({truths})"
        return f"CASE WHEN list_contains({truths}, FALSE) THEN FALSE WHEN NOT ({unknown}) THEN TRUE END"

    return Term(named(all_true, f"list_transform({array.sql}, lambda {variable}: {condition(result)})"), BOOLEAN)


_keys = partial(_of_map, "map_keys", "key_type")
FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("size", "cardinality", "array_size"), _size),
    "array": _array,
    "array_contains": _contains,
    "array_min": _min_or_max("list_min"),
    "array_max": _min_or_max("list_max"),
    "array_distinct": _distinct,
    "array_join": _join,
    "get": lambda array, index: element(array, index, first=0, or_null=True),
    "element_at": lambda value, index: element(value, index, first=1, or_null=False),
    "try_element_at": lambda value, index: element(value, index, first=1, or_null=True),
    "named_struct": _named_struct,
    "map_from_arrays": _map_from_arrays,
    "map_keys": _keys,
    "map_values": partial(_of_map, "map_values", "item_type"),
    "map_contains_key": lambda mapping, key: _contains(_keys(mapping), key),
}
