"""Operations that map a batch's columns onto the table's."""

from typing import Annotated, Literal

import pyarrow as pa
from pyarrow import types as kinds
from pydantic import AfterValidator, Field

from wap.core.errors import UsageError
from wap.core.model.columns import require_usable_names
from wap.core.model.words import listed
from wap.core.sql import casts
from wap.core.sql.text import is_in, literal
from wap.core.sql.types import a_type, find_field, parse_type, type_name
from wap.recipe.draft import Draft, sent, uncast
from wap.recipe.operation import Operation

Texts = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], Field(max_length=20)]
TypeName = Annotated[str, AfterValidator(lambda name: type_name(parse_type(name)))]


class Rename(Operation):
    op = "rename"
    column: str
    to: str

    def __str__(self) -> str:
        return f"rename {self.column} to {self.to}"

    @property
    def target(self) -> str:
        return self.to

    def apply(self, draft: Draft) -> None:
        column = draft.changeable(self.column)
        require_usable_names([self.to])
        if find_field(draft.schema, self.to):
            raise UsageError(f"the batch has a column {self.to} already")
        draft.redefine(column, pa.field(self.to, column.type))


class Add(Operation):
    """Adds a column of nulls in place of one that a source no longer sends."""

    op = "add"
    column: str
    type: TypeName

    def __str__(self) -> str:
        return f"leave {self.column} null where it is not sent"

    def apply(self, draft: Draft) -> None:
        require_usable_names([self.column])
        if not find_field(draft.schema, self.column):
            draft.add(pa.field(self.column, parse_type(self.type)))


class Cast(Operation):
    """Changes a column's type, and takes in rejected rows too. A value that would change rejects its row."""

    op = "cast"
    column: str
    type: TypeName
    without: Texts = ()  # taken out of text first, such as a unit or a thousands separator
    decimal: Literal[".", ","] = "."
    nulls: Texts = ()

    def __str__(self) -> str:
        ways = [f"without {listed(self.without)}"] * bool(self.without)
        ways += ["with a decimal comma"] * (self.decimal == ",")
        ways += [f"with {listed(self.nulls)} as null"] * bool(self.nulls)
        return ", ".join([f"read {self.column} as {a_type(self.type)}", *ways])

    def apply(self, draft: Draft) -> None:
        column, target = draft.changeable(self.column), parse_type(self.type)
        if column.hidden and (self.nulls or any(map(str.isalnum, "".join(self.without)))):
            raise UsageError(f"{column.name} is sensitive, so a recipe cannot hold its text")
        stated = column.name.lower() in map(str.lower, draft.resolved.contract.columns)
        position, (value, loses) = draft.position(column), self._read(column.sql, column.type, target, stated)
        differs = f"{column.sql} IS NOT NULL" if target != column.type else "FALSE"
        if position in draft.as_sent:
            flag, (again, still) = uncast(position), self._read(sent(position), draft.as_sent[position], target, stated)
            value, differs = f"CASE WHEN {flag} THEN {again} ELSE {value} END", f"{differs} OR {flag}"
            rejecting = {flag: f"CASE WHEN {flag} THEN {still} ELSE {loses} END"}
        else:
            rejecting = draft.rejecting(column, loses) if loses != "FALSE" else {}
        draft.change({column: value}, differs, **rejecting)
        draft.redefine(column, pa.field(column.name, target))

    def _read(self, value: str, source: pa.DataType, target: pa.DataType, stated: bool) -> tuple[str, str]:
        """Returns SQL for the new value, and for the condition that the value is lost."""
        if source == pa.string():
            value = self._cleaned(value)
        cast = casts.lossless_cast(value, source, target, stated=stated)
        if cast is None and target == pa.string() and (kinds.is_integer(source) or kinds.is_date(source)):
            cast = casts.Cast(f"CAST({value} AS STRING)")
        if cast is None:
            raise UsageError(f"{a_type(source)} cannot become {a_type(self.type)} without loss")
        if cast.fits is None:
            return cast.value, "FALSE"
        loses = f"{value} IS NOT NULL AND NOT coalesce({cast.fits}, FALSE)"
        return f"CASE WHEN {cast.fits} THEN {cast.value} END", loses

    def _cleaned(self, text: str) -> str:
        if self.nulls:
            text = f"CASE WHEN NOT {is_in(f'trim({text})', self.nulls)} THEN {text} END"
        for part in self.without:
            text = f"replace({text}, {literal(part)}, '')"
        # Exchanged, so that a point which is left spoils the cast and is not taken for the decimal mark.
        return f"translate({text}, ',.', '.,')" if self.decimal == "," else text
