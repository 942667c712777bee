"""Operations that change values."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pyarrow import types as kinds
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from wap.core.checks.scope import Column
from wap.core.contract.documents import Names
from wap.core.contract.imputation import IMPUTED
from wap.core.errors import UsageError
from wap.core.model.words import counted
from wap.core.sql.casts import lossless_cast
from wap.core.sql.text import all_of, literal, quote
from wap.core.sql.types import a_type, find_field, is_number, is_time, type_name
from wap.core.sql.user_sql import parse_condition
from wap.recipe.draft import QUARANTINED, Draft, uncast
from wap.recipe.operation import Operation

BLANKS = " \t\r\n\u00a0"
MAX_SPELLINGS = 2000  # each is a branch that an engine tries on every row
_LAST_DIGITS = "1e-14"  # of a double: the error that multiplying and dividing it leaves
_LARGEST_FACTOR = 10**18  # a bigint holds it
Factor = Annotated[float, Field(allow_inf_nan=False)]
Spellings = Annotated[
    tuple[tuple[str, str], ...],
    BeforeValidator(lambda stated: tuple(stated.items()) if isinstance(stated, dict) else stated),
    PlainSerializer(dict),
    Field(max_length=MAX_SPELLINGS),
]


def _parsed(condition: str) -> str:
    parse_condition(condition)
    return condition


Condition = Annotated[str, AfterValidator(_parsed)]


def _applies(draft: Draft, where: str | None) -> str | None:
    return f"({draft.condition(where)}) IS TRUE" if where else None


def _only(applies: str | None, value: str, column: Column) -> str:
    """Returns SQL for a new value that leaves the column as it is in other rows."""
    return f"CASE WHEN {applies} THEN {value} ELSE {column.sql} END" if applies else value


class Swap(Operation):
    op = "swap"
    column: str
    other: str
    where: Condition | None = None  # the rows to change, if not all

    def __str__(self) -> str:
        return f"swap {self.column} and {self.other}" + (f" where {self.where}" if self.where else "")

    def apply(self, draft: Draft) -> None:
        one, other = draft.editable(self.column), draft.editable(self.other)
        if one == other or one.type != other.type:
            raise UsageError("it needs two columns of one type")
        if one.hidden != other.hidden:
            # Each has been holding the other's values, so neither may be shown.
            draft.hide(one.name, other.name)
        applies = _applies(draft, self.where)
        draft.change({one: _only(applies, other.sql, one), other: _only(applies, one.sql, other)})


class Rescale(Operation):
    """Multiplies and divides a column. An integer or a decimal whose type cannot hold the result rejects its row."""

    op = "rescale"
    column: str
    multiply: Factor = 1
    divide: Factor = 1
    subtract: Factor = 0  # before it multiplies; with `add`, this moves the zero point of a double
    add: Factor = 0  # after it divides
    places: Annotated[int, Field(ge=0, le=15)] | None = None  # rounds a double that is off by float error alone
    where: Condition | None = None  # the rows to change, if not all

    @model_validator(mode="after")
    def _can_be_undone(self) -> Self:
        if not self.multiply or not self.divide or max(map(abs, self.factor.as_integer_ratio())) > _LARGEST_FACTOR:
            raise ValueError("the factor must not be zero, and must have at most 18 digits")
        return self

    @property
    def factor(self) -> Fraction:
        return Fraction(str(self.multiply)) / Fraction(str(self.divide))

    def __str__(self) -> str:
        rows = f" where {self.where}" if self.where else ""
        if self.factor == -1 and not (self.subtract or self.add):
            return f"change the sign of {self.column}{rows}"
        steps = (("multiply", self.multiply), ("divide", self.divide))
        done = [f"{verb} {self.column} by {number:,.15g}" for verb, number in steps if number != 1]
        done = [f"subtract {self.subtract:,.15g} from {self.column}"] * bool(self.subtract) + done
        done += [f"add {self.add:,.15g} to {self.column}"] * bool(self.add)
        return (" and ".join(done) or f"multiply {self.column} by 1") + rows

    def apply(self, draft: Draft) -> None:
        column = draft.editable(self.column).require(is_number, "a number")
        x, name, (times, over) = column.sql, type_name(column.type), self.factor.as_integer_ratio()
        applies = _applies(draft, self.where)
        if kinds.is_floating(column.type):
            value = f"CAST({x} AS DOUBLE)"
            value = f"({value} - ({self.subtract:.17E}))" if self.subtract else value
            value = f"({value} * {times}e0 / {over}e0 + ({self.add + 0.0:.17E}))"  # adding zero turns -0.0 into 0.0
            if self.places is not None:
                size = f"(abs({value}) + {abs(self.subtract * self.multiply / self.divide) + abs(self.add):.17E})"
                near = f"abs(round({value}, {self.places}) - {value}) <= {size} * {_LAST_DIGITS}"
                value = f"CASE WHEN {near} THEN round({value}, {self.places}) ELSE {value} END"
            return draft.change({column: _only(applies, f"CAST({value} AS {name})", column)})
        if self.subtract or self.add:
            raise UsageError(
                f"{column.name} is {a_type(column.type)}, and only a double or a float takes subtract and add"
            )
        if kinds.is_integer(column.type):
            value, limit = f"{x} div {over}L", (2 ** (column.type.bit_width - 1) - 1) // abs(times)
            fits = f"{x} % {over}L = 0 AND {value} BETWEEN -{limit}L AND {limit}L"
            value = f"CAST(({value}) * {times}L AS {name})"
        else:
            value = f"try_cast({x} * {times}BD / {over}BD AS {name})"
            fits = f"{value} * {over}BD = {x} * {times}BD"
        loses = all_of([*filter(None, [applies]), f"{x} IS NOT NULL AND NOT coalesce({fits}, FALSE)"])
        value = _only(applies, f"CASE WHEN {fits} THEN {value} END", column)
        return draft.change({column: value}, **draft.rejecting(column, loses))


class Normalise(Operation):
    """Trims, then changes the case, then replaces whole values."""

    op = "normalise"
    column: str
    trim: bool = False
    case: Literal["upper", "lower"] | None = None
    spellings: Spellings = ()

    @property
    def quotes_values(self) -> bool:
        return bool(self.spellings)

    def __str__(self) -> str:
        steps = [f"trim {self.column}"] * self.trim + [f"put {self.column} into {self.case} case"] * bool(self.case)
        steps += [f"respell {counted(len(self.spellings), 'value')} of {self.column}"] * bool(self.spellings)
        return " and ".join(steps) or f"keep {self.column}"

    def apply(self, draft: Draft) -> None:
        column = draft.editable(self.column).require(kinds.is_string, "text")
        if column.hidden and self.spellings:
            raise UsageError(f"{column.name} is sensitive, so a recipe cannot hold its spellings")
        value = f"btrim({column.sql}, {literal(BLANKS)})" if self.trim else column.sql
        value = f"{self.case}({value})" if self.case else value
        if self.spellings:
            draft.select({"_wap_text": value})
            branches = " ".join(f"WHEN {literal(wrong)} THEN {literal(right)}" for wrong, right in self.spellings)
            value = f"CASE _wap_text {branches} ELSE _wap_text END"
        draft.change({column: value})


class Impute(Operation):
    """Fills in nulls as the contract says, which keeps values out of the recipe, and marks the rows."""

    op = "impute"
    column: str
    by: Literal["median", "mode"] | None = None  # these two are for a column whose method the contract leaves open
    within: Names = ()  # only rows that agree on these columns count

    def __str__(self) -> str:
        rows = f" of rows with the same {', '.join(self.within)}" * bool(self.within)
        how = f" with the {self.by or 'usual value'}{rows}" if self.by or rows else ""
        return f"fill in the nulls of {self.column}{how}"

    def apply(self, draft: Draft) -> None:
        column = draft.editable(self.column)
        if (allowed := draft.resolved.contract.imputation(column.name)) is None:
            raise UsageError(f"the contract does not allow it for {column.name}. List the column under impute")
        if allowed.by != "best" and (self.within or self.by not in (None, allowed.by)):
            raise UsageError(f"the contract says how to fill in {column.name}. Write best there to leave that open")
        by = allowed.by if allowed.by != "best" else self.by or ("median" if is_number(column.type) else "mode")
        groups = [draft.scope.column(name).sql for name in self.within]
        if not find_field(draft.schema, IMPUTED):
            draft.add(pa.field(IMPUTED, pa.string()))
        counts = all_of([f"NOT {QUARANTINED}", *(f"{group} IS NOT NULL" for group in groups)])
        known, position = f"CASE WHEN {counts} THEN {column.sql} END", draft.position(column)
        draft.select({"_wap_known": known})
        filler = {"median": _median, "mode": _mode}[by](draft, column, groups) if allowed.value is None else None
        share = f"avg(CASE WHEN {QUARANTINED} THEN NULL WHEN {column.sql} IS NULL THEN 1e0 ELSE 0e0 END) {draft.over()}"
        draft.select({"_wap_filler": filler or constant(allowed.value, column), "_wap_missing": share})
        fills = f"{column.sql} IS NULL AND _wap_filler IS NOT NULL AND _wap_missing <= {allowed.up_to:.17E}"
        fills += f" AND NOT {QUARANTINED}" + (f" AND NOT {uncast(position)}" if position in draft.as_sent else "")
        mark = f"CASE WHEN {fills} THEN concat_ws(',', {quote(IMPUTED)}, {literal(column.name)}) ELSE {IMPUTED} END"
        filled = f"CASE WHEN {fills} THEN _wap_filler ELSE {column.sql} END"
        draft.change({column: filled, draft.scope.column(IMPUTED): mark})


def _median(draft: Draft, column: Column, groups: list[str]) -> str:
    """Returns SQL for the lower median, which is a value that the column has, and the same on both engines."""
    column.require(lambda type_: is_number(type_) or is_time(type_), "a number or a time")
    rank, count = (f"count(_wap_known) {draft.over(*groups, order=order)}" for order in ("_wap_known", None))
    draft.select({"_wap_rank": rank, "_wap_count": count})
    return f"min(CASE WHEN 2 * _wap_rank >= _wap_count THEN _wap_known END) {draft.over(*groups)}"


def _mode(draft: Draft, _: Column, groups: list[str]) -> str:
    """Returns SQL for the commonest value, or for the least of them in a tie."""
    draft.select({"_wap_count": f"count(_wap_known) {draft.over(*groups, '_wap_known')}"})
    draft.select({"_wap_rank": f"max(_wap_count) {draft.over(*groups)}"})
    return f"min(CASE WHEN _wap_count = _wap_rank THEN _wap_known END) {draft.over(*groups)}"


def constant(value: Any, column: Column) -> str:
    """Returns SQL for a value in the column's type. It is null, which fills nothing, if the type would change it."""
    if (cast := lossless_cast(literal(str(value)), pa.string(), column.type, stated=True)) is None:
        raise UsageError(f"{a_type(column.type)} cannot be given a value")
    return f"CASE WHEN {cast.fits} THEN {cast.value} END" if cast.fits else cast.value
