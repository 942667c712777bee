"""Reads what the contract's rules and suites say about the values of single columns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from wap.core.contract.project import ResolvedContract
from wap.core.sql.user_sql import parse_condition
from wap.recipe import Limit, Recipe

_SIDES = {
    exp.GTE: ("least", "most"),
    exp.GT: ("above", "below"),
    exp.LTE: ("most", "least"),
    exp.LT: ("below", "above"),
}
_Statement = tuple[str, str, Any]  # a column, a limit's name or "values", and what it is


@dataclass
class Stated:
    """The limits and values that the contract states for one column. Limits are named as `Limit` names them."""

    limits: dict[str, int | float] = field(default_factory=dict)  # that every row must keep
    advised: dict[str, int | float] = field(default_factory=dict)  # with those that the contract lets some rows break
    values: set[str] = field(default_factory=set)  # that it names as right


def stated_by(resolved: ResolvedContract) -> dict[str, Stated]:
    """Returns what the contract states for each column, by its name in lower case."""
    statements: list[tuple[_Statement, bool]] = []
    for rule in (each for each in resolved.contract.rules.values() if not each.is_aggregate):
        is_firm = rule.on_fail == "hold" and rule.required_share == 1
        statements += [(each, is_firm) for each in _of_condition(parse_condition(rule.check))]
    for expectation in (each for suite in resolved.suites for each in suite.expectations):
        is_firm = expectation.severity == "critical" and expectation.kwargs.get("mostly", 1) == 1
        statements += [(each, is_firm) for each in _of_expectation(expectation.type, expectation.kwargs)]
    found: dict[str, Stated] = {}
    for (column, name, value), is_firm in statements:
        stated = found.setdefault(column.lower(), Stated())
        if name == "values":
            stated.values.update(each for each in value if isinstance(each, str))
        elif type(value) in (int, float) and abs(value) < math.inf:
            for limits in (stated.advised, stated.limits)[: 1 + is_firm]:
                both: list[float] = [limits.setdefault(name, value), value]
                limits[name] = max(both) if name in ("least", "above") else min(both)
    return found


def outdated_limits(recipe: Recipe, resolved: ResolvedContract) -> set[str]:
    """Returns the ids of the steps that were found under limits which the contract has since widened or dropped."""
    found = [each for each in recipe if isinstance(each, Limit) and each.changes]
    stated = stated_by(resolved) if found else {}

    def is_tighter(step: Limit, side: str, bound: float) -> bool:
        now = stated.get(step.column.lower(), Stated()).limits.get(side)
        return now is None or (now < bound if side in ("least", "above") else now > bound)

    return {step.id for step in found if any(is_tighter(step, *each) for each in step.bounds.items())}


def _of_expectation(type_: str, kwargs: Mapping[str, Any]) -> Iterator[_Statement]:
    if kwargs.get("row_condition") or not isinstance(column := kwargs.get("column"), str):
        return
    if type_ == "expect_column_values_to_be_between":
        yield column, "above" if kwargs.get("strict_min") else "least", kwargs.get("min_value")
        yield column, "below" if kwargs.get("strict_max") else "most", kwargs.get("max_value")
    elif type_ == "expect_column_values_to_be_in_set" and isinstance(kwargs.get("value_set"), list):
        yield column, "values", kwargs["value_set"]


def _of_condition(node: exp.Expr) -> Iterator[_Statement]:
    node = node.unnest()
    if isinstance(node, exp.And):
        for part in node.flatten():
            yield from _of_condition(part)
    elif isinstance(node, exp.Or):
        for test, other in ((node.this.unnest(), node.expression), (node.expression.unnest(), node.this)):
            if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null) and not test.args.get("negate"):
                yield from (each for each in _of_condition(other) if each[0].lower() == _name(test.this).lower())
    elif isinstance(node, exp.Between) and (name := _name(node.this)):
        yield from ((name, "least", _number(node.args["low"])), (name, "most", _number(node.args["high"])))
    elif isinstance(node, exp.In) and (name := _name(node.this)):
        yield name, "values", [each.name for each in node.expressions if each.is_string]
    elif isinstance(node, exp.GTE | exp.GT | exp.LTE | exp.LT):
        pairs = ((node.this, node.expression), (node.expression, node.this))
        for side, (column, bound) in zip(_SIDES[type(node)], pairs, strict=True):
            if name := _name(column):
                yield name, side, _number(bound)


def _name(node: exp.Expr) -> str:
    return node.name if isinstance(node, exp.Column) and not node.table else ""


def _number(node: exp.Expr) -> int | float | None:
    node = node.unnest()
    if not node.is_number:
        return None
    value: Any = node.to_py()
    return value if isinstance(value, int) else float(value)
