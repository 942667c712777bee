"""Compiles a suite's expectations into checks. Great Expectations on Spark defines what they mean.

Each expectation is a function of the same name, whose signature states the kwargs that it takes.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from wap.core.checks.expectations import aggregates, queries, rows, shape, values
from wap.core.checks.expectations.conditions import row_condition
from wap.core.checks.expectations.domain import Domain
from wap.core.checks.expectations.parameters import with_parameters
from wap.core.checks.metrics import count, present
from wap.core.checks.model import Check, GxMetric, Metric, Outcome
from wap.core.checks.scope import Column, Scope
from wap.core.contract.suite import Expectation, Suite
from wap.core.errors import CheckError, did_you_mean
from wap.core.model.report import HIDDEN, plain
from wap.core.sql.text import all_of
from wap.core.sql.types import is_time

COMPILED: Mapping[str, Callable[..., Check]] = {
    name: function
    for module in (values, rows, aggregates, shape, queries)
    for name, function in vars(module).items()
    if name.startswith("expect_") or name.endswith("_expectation")
}
# These shape Great Expectations' own output, and change no verdict.
_PRESENTATION = {
    *("batch_id", "catch_exceptions", "description", "id", "include_config", "meta", "notes"),
    *("library_metadata", "output_strftime_format", "rendered_content", "result_format", "severity", "windows"),
}
# Suites from 0.18 often spell these out switched off. Switched on, they are reported like any unknown argument.
_RETIRED = {"allow_cross_type_comparisons", "auto", "profiler_config"}
COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
TEXT_EXPECTATIONS = frozenset(filter(re.compile("regex|like_pattern|lengths|strftime|dateutil").search, COMPILED))


def checked_as_text(suites: Iterable[Suite]) -> frozenset[str]:
    """Returns the columns whose spelling these suites check, in lower case."""
    on_text = (each for suite in suites for each in suite.expectations if each.type in TEXT_EXPECTATIONS)
    return frozenset(name.lower() for each in on_text if isinstance(name := each.kwargs.get("column"), str))


def expectation_check(scope: Scope, stated: Expectation, suite: Suite) -> Check:
    given = with_parameters(stated.kwargs, {**suite.parameters, **scope.parameters}, scope.now)
    if given.get("exact_match", True) is None:  # the one argument whose null is not its default
        given["exact_match"] = False
    kwargs = {
        name: value
        for name, value in given.items()
        if name not in _PRESENTATION and value is not None and (value or name not in _RETIRED)
    }
    where = row_condition(scope, kwargs.pop("row_condition", None), kwargs.pop("condition_parser", None))
    check = (_compiled if stated.type in COMPILED else _delegated)(scope, stated.type, where, kwargs)
    return replace(check, on_fail="hold" if stated.severity == "critical" else "warn")


def _columns(scope: Scope, kwargs: Mapping[str, Any]) -> dict[str, Column]:
    return {name: scope.column(kwargs[name]) for name in COLUMN_ARGUMENTS if isinstance(kwargs.get(name), str)}


def _compiled(scope: Scope, type_: str, where: str, kwargs: dict[str, Any]) -> Check:
    if kwargs.pop("parse_strings_as_datetimes", False):  # from 0.18; bounds and sets are always read as times
        for column in _columns(scope, kwargs).values():
            column.require(is_time, "a date or a timestamp. Give it that type under columns in the contract")
    mostly = kwargs.pop("mostly", 1)
    if not isinstance(mostly, int | float) or not 0 <= mostly <= 1:
        raise CheckError("mostly must be a share from 0 to 1")
    try:
        return _validated(type_)(Domain(scope, type_, where, mostly), **kwargs)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "missing_argument":
            raise CheckError(f"it has no {name}") from None
        if problem["type"] == "unexpected_keyword_argument":
            known = inspect.signature(COMPILED[type_]).parameters
            raise CheckError(f"it takes no argument {name}.{did_you_mean(name, known)}") from None
        raise CheckError(f"{name}: {problem['msg'].removeprefix('Value error, ')}") from None


@cache
def _validated(type_: str) -> Callable[..., Check]:
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(COMPILED[type_])


def _delegated(scope: Scope, type_: str, where: str, kwargs: dict[str, Any]) -> Check:
    columns = _columns(scope, kwargs)
    column = columns.get("column")
    hidden = column.hidden if column else bool(scope.hidden)
    spelled = {**kwargs, **{argument: each.name for argument, each in columns.items()}}

    metrics: list[Metric] = [GxMetric(type_, json.dumps(spelled, default=plain), where)]
    if column and type_ == "expect_column_kl_divergence_to_be_less_than":
        # With no values its Spark form raises and its pandas form only fails, which a severity could let through.
        metrics.append(count(all_of([where, present([column])])))

    def judge(outcome: Outcome, values: int | None = None) -> Outcome:
        if values == 0:
            raise CheckError("there are no values to run it on")
        if not hidden or outcome.observed is None:
            return outcome
        return replace(outcome, observed=HIDDEN, message=f"Great Expectations observed {HIDDEN}")

    return Check(type_, column.name if column else None, tuple(metrics), judge)
