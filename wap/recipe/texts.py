"""Operations on text as it was sent: a text column's, or that of a value which did not cast."""

import re
from collections.abc import Sequence
from typing import Annotated

from pyarrow import types as kinds
from pydantic import Field

from wap.core.checks.scope import Column
from wap.core.errors import UsageError
from wap.core.model.words import listed
from wap.core.sql.text import is_in, literal, matches
from wap.core.sql.types import is_number
from wap.recipe.draft import Draft
from wap.recipe.operation import Operation
from wap.recipe.shape import Texts

# These patterns mean the same to Java and, with re.ASCII, to Python.
PLAIN_NUMBER, GROUPED_NUMBER = r"[+-]?\d+(?:\.\d+)?", r"[+-]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?"
FLOAT_NOISE = r"\A-?(?:[1-9]\d{0,5}\.\d{0,6}|0\.0{0,3}[1-9]\d{0,3})(?:9{9,}|0{9,})\d{1,2}\z"  # 0.055999999999999994
NOISELESS_PLACES = 8
LAST_WORD = r"\A(.*[^ ,;/|])[ ,;/|]+([^ ,;/|]+)\z"


def _non_sensitive_column(draft: Draft, name: str) -> Column:
    if (column := draft.editable(name)).hidden:
        stated = draft.resolved.contract.is_sensitive(column.name)
        why = "is sensitive" if stated else "may be a sensitive column under another name"
        raise UsageError(f"{column.name} {why}, so a recipe cannot hold its text")
    return column


def _one_of(texts: Sequence[str]) -> str:
    return "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", each) for each in texts)


class Blank(Operation):
    """Turns placeholder values into null."""

    op = "blank"
    column: str
    texts: Texts = ()
    numbers: Annotated[tuple[int, ...], Field(max_length=20)] = ()

    @property
    def quotes_values(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"read {listed([*self.texts, *self.numbers])} in {self.column} as null"

    def apply(self, draft: Draft) -> None:
        column = _non_sensitive_column(draft, self.column)
        if self.numbers:
            draft.change({column: f"CASE WHEN NOT {is_in(column.as_double, self.numbers)} THEN {column.sql} END"})
        if self.texts and (text := draft.text(column)):
            draft.rewrite(column, is_in(f"trim({text})", self.texts), "CAST(NULL AS STRING)")


class Extract(Operation):
    """Keeps the number of a text such as `12.0 oz. can` or `$5`. A text with any other words stays as it is."""

    op = "extract"
    column: str
    units: Annotated[Texts, Field(min_length=1)]  # in any letter case
    remarks: Texts = ()  # that may follow a unit. Others could change the number, as `million` does
    thousands: bool = False  # commas may separate them

    def __str__(self) -> str:
        return f"take {listed(self.units)} off the numbers in {self.column}"

    @property
    def pattern(self) -> str:
        unit, remark = _one_of(self.units), f"(?: +(?:{_one_of(self.remarks)}))?" * bool(self.remarks)
        number = GROUPED_NUMBER if self.thousands else PLAIN_NUMBER
        return rf"(?i)\A *(?:(?:{unit}) *{number} *|{number} *(?:{unit})\.?{remark} *)\z"

    def apply(self, draft: Draft) -> None:
        column = _non_sensitive_column(draft, self.column)
        column.require(lambda type_: is_number(type_) or kinds.is_string(type_), "a number or text")
        if not (text := draft.text(column)):
            return
        number = f"replace(regexp_extract({text}, {literal(GROUPED_NUMBER)}, 0), ',', '')"
        draft.select({"_wap_text": f"CASE WHEN {matches(text, self.pattern)} THEN {number} END"})
        rounded = f"CAST(try_cast(_wap_text AS DECIMAL(18,{NOISELESS_PLACES})) AS STRING)"
        exact = f"CASE WHEN {matches('_wap_text', FLOAT_NOISE)} THEN {rounded} ELSE _wap_text END"
        short = f"CASE WHEN contains(_wap_text, '.') THEN rtrim('.', rtrim('0', {exact})) ELSE _wap_text END"
        draft.rewrite(column, "_wap_text IS NOT NULL", short)


class Split(Operation):
    """Moves a text's last word into another column, where that is null and other rows have the word in it."""

    op = "split"
    column: str
    into: str

    def __str__(self) -> str:
        return f"move the last word of {self.column} into {self.into}, where it belongs there"

    @property
    def target(self) -> str:
        return self.into

    def apply(self, draft: Draft) -> None:
        column, into = (draft.editable(name).require(kinds.is_string, "text") for name in (self.column, self.into))
        if column == into:
            raise UsageError("it needs two columns")
        if column.hidden:
            draft.hide(into.name)
        rest, word = (f"nullif(regexp_extract({column.sql}, {literal(LAST_WORD)}, {n}), '')" for n in (1, 2))
        draft.select({"_wap_text": f"coalesce({into.sql}, {word})"})
        draft.select({"_wap_moves": f"{into.sql} IS NULL AND count({into.sql}) {draft.over('_wap_text')} > 0"})
        moved = {column: rest, into: "_wap_text"}
        values = {each: f"CASE WHEN _wap_moves THEN {sql} ELSE {each.sql} END" for each, sql in moved.items()}
        draft.change(values, "_wap_moves")
