"""The operation for numbers outside their interval."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pyarrow import types as kinds
from pydantic import Field, model_validator

from wap.core.errors import UsageError
from wap.core.sql.text import literal
from wap.core.sql.types import is_number
from wap.recipe.draft import Draft
from wap.recipe.operation import Operation
from wap.recipe.values import constant

Bound = int | Annotated[float, Field(allow_inf_nan=False)] | None
# By each limit's name, the comparison with it that a value must not meet.
BREACHES: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "least": ("<", operator.lt),
    "above": ("<=", operator.le),
    "most": (">", operator.gt),
    "below": (">=", operator.ge),
}


class Limit(Operation):
    """Sets a number past a limit to null, or to that limit. NaN stays."""

    op = "limit"
    column: str
    least: Bound = None
    most: Bound = None
    above: Bound = None  # these two limits are exclusive
    below: Bound = None
    to: Literal["null", "nearest"] = "null"

    @model_validator(mode="after")
    def _is_an_interval(self) -> Self:
        lows = [bound for bound in (self.least, self.above) if bound is not None]
        highs = [bound for bound in (self.most, self.below) if bound is not None]
        if not self.bounds or (lows and highs and max(lows) > min(highs)):
            raise ValueError("give least or above, most or below, or one of each with the lower first")
        if self.to == "nearest" and self.bounds.keys() & {"above", "below"}:
            raise ValueError("no value is nearest to above or below. Use least and most")
        return self

    @property
    def bounds(self) -> dict[str, int | float]:
        return {name: bound for name in BREACHES if (bound := getattr(self, name)) is not None}

    def __str__(self) -> str:
        outside = " or ".join(f"{BREACHES[name][0]} {bound:,}" for name, bound in self.bounds.items())
        return f"set {self.column} to {'null' if self.to == 'null' else 'its limit'} where it is {outside}"

    def apply(self, draft: Draft) -> None:
        column = draft.editable(self.column).require(is_number, "a number")
        x, branches = column.sql, [f"WHEN isnan({column.sql}) THEN {column.sql}"] * kinds.is_floating(column.type)
        for name, bound in self.bounds.items():
            if self.to == "nearest" and kinds.is_integer(column.type) and bound % 1:
                raise UsageError(f"{column.name} holds whole numbers, so it cannot be set to {bound}")
            value = "NULL" if self.to == "null" else f"coalesce({constant(bound, column)}, {x})"
            branches.append(f"WHEN {x} {BREACHES[name][0]} {literal(bound)} THEN {value}")
        draft.change({column: f"CASE {' '.join(branches)} ELSE {x} END"})
