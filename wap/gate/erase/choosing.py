"""Turns an erasure's condition into the hashes of the keys that go. Nothing after this needs the condition."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Self

import pyarrow as pa
from sqlglot import exp

from wap.core.errors import QueryError, UsageError, did_you_mean
from wap.core.model.batch import Mode
from wap.core.model.erasure import Columns, ErasedKeys
from wap.core.sql.hashing import as_column, salted_hash
from wap.core.sql.relations import Query
from wap.core.sql.text import all_of, quote
from wap.core.sql.types import find_field, type_name
from wap.core.sql.user_sql import columns_read, embed, parse_condition
from wap.gate.audit.key_scope import looks_across
from wap.gate.context import TableContext
from wap.gate.erase.inventory import Inventory
from wap.gate.privacy.search import Copies, Search

# With a null in place of a value, none of these is true unless it would be for every value.
_PASSING_NULL = (
    *(exp.And, exp.Or, exp.Not, exp.Paren, exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between),
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.Escape, exp.StartsWith, exp.EndsWith, exp.Contains, exp.Dot),
    *(exp.Bracket, exp.Cast, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Length, exp.Abs, exp.Neg),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod),
)


@dataclass(frozen=True)
class Condition:
    sql: str  # ready to stand inside a query
    columns: Sequence[str]  # in lower case
    literals: Sequence[str | Decimal]
    needed: Sequence[str]  # the columns in which a null could make it true, as in `email IS NULL`

    @classmethod
    def parse(cls, where: str) -> Self:
        try:
            parsed = parse_condition(where)
        except ValueError as error:
            raise UsageError(f"--where cannot be used: {error}.") from None
        if not (columns := list(dict.fromkeys(map(str.lower, columns_read(parsed))))):
            raise UsageError("--where names no column, so it would erase every row or none. Write it as: id = 7")
        needed = [each.parts[0].name.lower() for each in parsed.find_all(exp.Column) if not _passes_null(each)]
        return cls(embed(where, datetime.now(UTC)), columns, list(_literals(parsed)), needed)

    def lacking(self, batch: pa.Schema) -> list[str]:
        """Returns the columns for want of which a batch cannot be tested. Their values are unknown, and not null."""
        absent = [name for name in self.columns if not find_field(batch, name)]
        return absent if absent == self.columns else [name for name in absent if name in self.needed]


@dataclass(frozen=True)
class Chosen:
    keys: ErasedKeys
    kept: int  # keys whose earlier rows match, and whose rows in the table do not


def choose(ctx: TableContext, condition: Condition, inventory: Inventory, salt: str) -> Chosen:
    """Hashes the key of each matching row, in any copy. A row is hashed whole if it has no key, or its key stays.

    A key stays if the table has rows of it and none of them matches, as `status = 'open'` need not mean every order
    that ever was, and a held batch may have anybody's id.
    """
    known, search = _known_columns(ctx, inventory), inventory.search
    groups = [*inventory.in_table, *inventory.in_batches]
    groups += [each for each in inventory.in_layers if all(find_field(each.schema, name) for name in condition.columns)]
    _require_columns(ctx, condition, [known, *(each.schema for each in groups)])
    for name in condition.needed:
        if inventory.table and not find_field(inventory.table.schema, name):
            raise UsageError(
                f"The table {ctx.name} has no column {name}, so --where could take each of its rows for one with a "
                f"null there. Compare {name} with a value, or name the keys."
            )
    key, found = _key(ctx, condition, known), list[tuple[Columns, str | None, str]]()
    has_key = [each for each in key if each.name.lower() in map(str.lower, ctx.contract.key)]
    for copies in groups:
        whole = sorted(
            [*known, *(each for each in copies.columns if not find_field(known, each.name))], key=_lower_name
        )
        # A column that is missing from a table's file is null. One that a batch lacks may only have another name.
        if copies in inventory.in_table or not condition.lacking(copies.schema):
            is_keyed = all_of(f"({as_column(each, copies.schema)}) IS NOT NULL" for each in has_key) if key else "FALSE"
            hashes = [f"CASE WHEN {is_keyed} THEN {salted_hash(salt, key or whole[:1], copies.schema)} END"]
            hashes.append(salted_hash(salt, whole, copies.schema))
            found += [(_columns(whole), *pair) for pair in _matching(search, condition, copies, whole, hashes)]
    keys = {own for _, own, _ in found if own}
    kept = (
        _kept(replace(search, keys=ErasedKeys(salt, {_columns(key): keys})), condition, inventory, key)
        if keys
        else set()
    )
    chosen: dict[Columns, set[str]] = defaultdict(set)
    for columns, own, row in found:
        if own and own not in kept:
            chosen[_columns(key)].add(own)
        else:
            chosen[columns].add(row)
    return Chosen(ErasedKeys(salt, dict(chosen)), len(kept))


def _known_columns(ctx: TableContext, inventory: Inventory) -> pa.Schema:
    """Returns the table's columns, and those that only the contract or the last batch gives a type."""
    stated = pa.schema(ctx.contract.columns.items()) if inventory.table is None else pa.schema([])
    return pa.schema([*stated, *(each for each in ctx.known_schema() if not find_field(stated, each.name))])


def _key(ctx: TableContext, condition: Condition, known: pa.Schema) -> list[pa.Field]:
    """Returns the columns that tell whose a row is. Those include its partition, unless the key alone tells."""
    contract = ctx.contract
    names = list(map(str.lower, contract.key))
    if names and not looks_across(contract, Mode(contract.mode)) and not set(condition.columns) <= set(names):
        names += map(str.lower, contract.partition_by)
    fields = [find_field(known, name) for name in sorted(set(names))]
    return [each for each in fields if each] if all(fields) else []


def _matching(
    search: Search, condition: Condition, copies: Copies, columns: Sequence[pa.Field], values: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yields each distinct pair of `values` among the rows that meet the condition, in the table's types."""
    named = [f"{sql} AS _wap_{number}" for number, sql in enumerate(values)]
    rows = f"SELECT {', '.join([*_read(condition, columns, copies), *named])} FROM {copies.source} AS _wap_rows"
    query = Query(f"SELECT DISTINCT _wap_0, _wap_1 FROM ({rows}) WHERE {condition.sql}", copies.tables)
    return zip(*(column.to_pylist() for column in _fetch(search, query).columns), strict=True)


def _kept(search: Search, condition: Condition, inventory: Inventory, key: Sequence[pa.Field]) -> set[str]:
    if inventory.table is None or inventory.table.is_empty:
        return set()
    copies = Copies.of_table(inventory.table.relation())
    own = f"{salted_hash(search.keys.salt, key, copies.schema)} AS _wap_key"
    rows = search.query(copies, [*_read(condition, copies.columns, copies), own])
    sql = f"SELECT _wap_key FROM ({rows.sql}) GROUP BY _wap_key HAVING count_if({condition.sql}) = 0"
    return set(_fetch(search, replace(rows, sql=sql))[0].to_pylist())


def _read(condition: Condition, columns: Sequence[pa.Field], copies: Copies) -> Iterator[str]:
    by_name = {_lower_name(each): each for each in columns}
    for name in condition.columns:
        yield f"{as_column(by_name[name], copies.schema) if name in by_name else 'NULL'} AS {quote(name)}"


def _fetch(search: Search, query: Query) -> pa.Table:
    try:
        return search.engine.fetch(query)
    except QueryError as error:  # the engine's words would quote a value
        reason = (
            "it fails on a row's value. Use try_cast in place of a cast" if error.on_values else str(error).rstrip(".")
        )
        raise UsageError(f"--where cannot be used: {reason}.") from None


def _require_columns(ctx: TableContext, condition: Condition, schemas: Sequence[pa.Schema]) -> None:
    names = {name.lower() for schema in schemas for name in schema.names}
    for name in (name for name in condition.columns if names and name not in names):
        advice = did_you_mean(name, names) or " Put a text in single quotes."
        raise UsageError(f"Neither {ctx.name} nor any of its batches has a column {name}.{advice}")


def _passes_null(node: exp.Expr) -> bool:
    while node.parent is not None:
        if not isinstance(node := node.parent, _PASSING_NULL):
            return False
    return True


def _literals(parsed: exp.Expr) -> Iterator[str | Decimal]:
    for each in parsed.find_all(exp.Literal):
        with suppress(ArithmeticError):
            yield each.name if each.is_string else Decimal(each.name)


def _columns(fields: Sequence[pa.Field]) -> Columns:
    return tuple((each.name, type_name(each.type)) for each in fields)


def _lower_name(field: pa.Field) -> str:
    return str(field.name).lower()
