"""The query that a recipe's operations build, one SELECT upon another."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from wap.core.checks.scope import Column, Scope
from wap.core.contract.project import ResolvedContract
from wap.core.errors import UsageError
from wap.core.model.columns import ORIGIN, UNCAST_PREFIX
from wap.core.sql.casts import lossless_cast
from wap.core.sql.relations import BATCH, FILE_NAME, ROW_NUMBER, WRITTEN_ORDER
from wap.core.sql.text import any_of, quote, quote_all
from wap.core.sql.types import type_name

REJECTED = "_wap_rejected"  # the table of rows with a value that did not cast
CHANGED, QUARANTINED, HAD_COPIES = "_wap_changed", "_wap_quarantined", "_wap_thinned"  # flags on each row
PLACE = "_wap_place_sent"  # if rows were staged with this column, it gives their order, rejected or not


def was(position: int) -> str:
    """Names the column that keeps a column's value from before the recipe."""
    return f"_wap_was_{position}"


def sent(position: int) -> str:
    """Names the column that keeps a rejected value as it was sent."""
    return f"_wap_sent_{position}"


def uncast(position: int) -> str:
    """Names the column that flags a value that did not cast."""
    return f"{UNCAST_PREFIX}{position}"


class Draft:
    """A query over staged and rejected rows. A value that does not cast is null, with the original beside it."""

    def __init__(
        self, resolved: ResolvedContract, scope: Scope, rejected: pa.Schema | None = None, *, staged: bool = True
    ) -> None:
        self._is_placed = PLACE in scope.schema.names
        scope = replace(scope, schema=pa.schema([field for field in scope.schema if field.name != PLACE]))
        self.resolved, self.scope = resolved, scope
        self.tables: set[str] = set()  # the published tables that it reads
        self.touched: list[int] = []  # the positions of columns that have `was`
        self.as_sent: dict[int, pa.DataType] = {}  # the positions of those that have `sent` and `uncast`
        self.is_shuffled = rejected is not None or self._is_placed
        for position, field in enumerate(scope.schema):
            if rejected is not None and uncast(position) in rejected.names:
                self.as_sent[position] = rejected.field(field.name).type
        parts = [(BATCH, self._inputs(False))] * staged + [(REJECTED, self._inputs(True))] * (rejected is not None)
        self._names = list(parts[0][1])
        self._steps = [" UNION ALL ".join(f"SELECT {_named(values)} FROM {table}" for table, values in parts)]

    def _inputs(self, rejected: bool) -> dict[str, str]:
        values = {name: name for name in (*quote_all(self.schema.names), FILE_NAME, ROW_NUMBER)}
        values |= {FILE_NAME: "''", ROW_NUMBER: PLACE} if self._is_placed else {}
        values |= dict.fromkeys((CHANGED, QUARANTINED, HAD_COPIES), "FALSE")
        values[ORIGIN] = ORIGIN if rejected else "CAST(NULL AS STRING)"
        for position, type_ in self.as_sent.items():
            field = self.schema.field(position)
            name, flag = quote(field.name), uncast(position)
            if not rejected:
                values |= {sent(position): f"CAST(NULL AS {type_name(type_)})", flag: "FALSE"}
            elif cast := lossless_cast(name, type_, field.type, stated=True):
                values |= {name: f"CASE WHEN NOT {flag} THEN {cast.value} END", sent(position): name, flag: flag}
            else:  # only the reader of files can parse JSON text, so such a row stays rejected
                values |= {name: f"CAST(NULL AS {type_name(field.type)})", sent(position): name, flag: "TRUE"}
        return values

    @property
    def schema(self) -> pa.Schema:
        return self.scope.schema

    @property
    def is_uncast(self) -> str:
        return any_of(map(uncast, self.as_sent))

    def position(self, column: Column) -> int:
        return int(self.schema.get_field_index(column.name))

    def changeable(self, name: str) -> Column:
        column = self.scope.column(name)
        if self.position(column) < 0:
            raise UsageError(f"{column.name} is inside a struct, and only whole columns can be changed")
        if column.name in self.scope.partition_by:
            raise UsageError(f"{column.name} is a partition column, and a recipe cannot move rows between partitions")
        return column

    def editable(self, name: str) -> Column:
        """Returns a column whose values an operation may change, or refuses it."""
        column = self.changeable(name)
        if self.resolved.contract.is_kept(column.name):
            raise UsageError(f"the contract lists {column.name} under keep, so its values cannot be changed")
        return column

    def condition(self, sql: str) -> str:
        """Returns SQL for a condition that a recipe states. It must not test a sensitive column."""
        condition, columns = self.scope.condition(sql)
        if hidden := [column.name for column in columns if column.hidden]:
            raise UsageError(
                f"{hidden[0]} is sensitive, so a recipe cannot test it. State a rule, and name that as check"
            )
        return f"{condition} AND TRUE"

    def text(self, column: Column) -> str | None:
        """Returns SQL for a text column, or for another's values that came as text and did not cast, or else None."""
        if column.type == pa.string():
            return column.sql
        position = self.position(column)
        is_text = self.as_sent.get(position) == pa.string() and not pa.types.is_nested(column.type)
        return f"CASE WHEN {uncast(position)} THEN {sent(position)} END" if is_text else None

    def rewrite(self, column: Column, condition: str, text: str) -> None:
        """Replaces `text` where the condition holds. A rejected value is taken in if it then casts or is null."""
        if column.type == pa.string():
            return self.change({column: f"CASE WHEN {condition} THEN {text} ELSE {column.sql} END"})
        flag = uncast(self.position(column))
        self.select({"_wap_moves": f"{flag} AND ({condition}) IS TRUE", "_wap_text": text})
        cast = lossless_cast("_wap_text", pa.string(), column.type, stated=True)
        assert cast is not None
        self.select({"_wap_filler": f"CASE WHEN _wap_moves AND ({cast.fits}) THEN {cast.value} END"})
        taken = "_wap_moves AND (_wap_text IS NULL OR _wap_filler IS NOT NULL)"
        still_rejected = {flag: f"{flag} AND NOT ({taken})"}
        return self.change({column: f"coalesce(_wap_filler, {column.sql})"}, taken, **still_rejected)

    def over(self, *others: str, order: str | None = None) -> str:
        self.is_shuffled = True
        return self.scope.over(*others, order=order)

    def select(self, values: Mapping[str, str], where: str = "TRUE") -> None:
        """Adds or replaces columns, which are named as SQL names them."""
        every = {name: name for name in self._names} | dict(values)
        self._names = list(every)
        self._steps.append(f"SELECT {_named(every)} FROM {self._last} AS {BATCH} WHERE {where}")

    def change(self, values: Mapping[Column, str], differs: str | None = None, **others: str) -> None:
        """Gives columns new values, and notes the rows in which they differ."""
        first = {self.position(column): column.sql for column in values if self.position(column) not in self.touched}
        self.touched += first
        differs = differs or any_of(f"NOT (({value}) <=> {column.sql})" for column, value in values.items())
        noted = {was(position): sql for position, sql in first.items()} | {CHANGED: f"{CHANGED} OR {differs}"}
        self.select({column.sql: value for column, value in values.items()} | noted | others)

    def rejecting(self, column: Column, condition: str) -> dict[str, str]:
        """Returns the values for `change` that reject a row, for this column, where the condition holds."""
        position = self.position(column)
        if position in self.as_sent:
            return {uncast(position): f"{uncast(position)} OR {condition}"}
        self.as_sent[position] = column.type
        return {sent(position): column.sql, uncast(position): condition}

    def redefine(self, column: Column, field: pa.Field) -> None:
        """Gives a column another name or type. A hidden column stays hidden."""
        if field.name != column.name:
            self._names.remove(column.sql)
            self.select({quote(field.name): column.sql})
        self.scope = replace(self.scope, schema=self.schema.set(self.position(column), field))
        if column.hidden or self.resolved.contract.is_sensitive(field.name):
            self.hide(field.name)

    def hide(self, *names: str) -> None:
        self.scope = replace(self.scope, hidden=self.scope.hidden.union(names))

    def add(self, field: pa.Field) -> None:
        self.select({quote(field.name): f"CAST(NULL AS {type_name(field.type)})"})
        self.scope = replace(self.scope, schema=self.schema.append(field))

    def value_of(self, field: pa.Field) -> str:
        return quote(field.name) if field.name in self.schema.names else f"CAST(NULL AS {type_name(field.type)})"

    def rejected_value(self, position: int, type_: pa.DataType) -> str:
        """Returns SQL for a column of a rejected row, in the type in which such rows are stored."""
        field, kept = self.schema.field(position), sent(position) if self.as_sent.get(position) == type_ else "NULL"
        is_spelt_differently = pa.types.is_floating(field.type) or pa.types.is_nested(field.type)  # by the engines
        if is_spelt_differently and type_ == pa.string():
            return f"CAST({kept} AS STRING)"
        value = f"try_cast({quote(field.name)} AS {type_name(type_)})"
        return f"CASE WHEN {uncast(position)} THEN {kept} ELSE {value} END" if position in self.as_sent else value

    @property
    def source(self) -> str:
        """The whole query, in brackets for a FROM."""
        steps = (f"_wap_step_{number} AS ({sql})" for number, sql in enumerate(self._steps, 1))
        return f"(WITH {', '.join(steps)} SELECT * FROM {self._last})"

    def rows(self, values: list[str], where: str) -> str:
        """Returns a query for these values of the rows, in the order in which the rows were written."""
        selected = ", ".join(f"{sql} AS _wap_{position}" for position, sql in enumerate(values))
        order = f" ORDER BY {WRITTEN_ORDER}" if self.is_shuffled else ""
        return f"SELECT {selected} FROM {self.source} WHERE {where}{order}"

    @property
    def _last(self) -> str:
        return f"_wap_step_{len(self._steps)}"


def _named(values: Mapping[str, str]) -> str:
    return ", ".join(name if sql == name else f"{sql} AS {name}" for name, sql in values.items())
