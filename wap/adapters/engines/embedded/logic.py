"""Translates conditions, comparisons and choices."""

import re
from collections.abc import Sequence
from functools import partial

from pyarrow import types as kinds

from wap.adapters.engines.embedded.casts import coerce
from wap.adapters.engines.embedded.errors import refusal
from wap.adapters.engines.embedded.numbers import operands, unless_null
from wap.adapters.engines.embedded.terms import Function, Term, named, once, require
from wap.adapters.engines.embedded.types import BOOLEAN, STRING
from wap.core.errors import QueryError
from wap.core.sql.types import type_name

# SQL that may raise an error. It matches too much, which costs only time.
_MAY_FAIL = re.compile(r"\b(?:error|abs|CAST)\(|[-+*/] ")
_LONGEST_REPEATED = 10_000  # characters; more than any one cast takes


def condition(value: Term) -> str:
    """Returns a term's SQL, and raises QueryError if it is not a boolean."""
    return require(value, kinds.is_boolean, "a condition, such as amount > 0,").sql


def combine(operator: str, terms: Sequence[Term]) -> Term:
    """Joins terms with AND or OR. It stops early as Spark does, so `b <> 0 AND a / b > 1` never divides by zero."""
    parts = [condition(term) for term in terms]
    longest = max(range(len(parts)), key=lambda position: len(parts[position]))
    if longest < max(_needing_guards(parts), default=0) and _is_worth_naming(parts[longest:]):
        first, *rest = parts[longest:]
        parts[longest:] = [named(lambda name: _short_circuit(operator, [name, *rest]), first)]
    return Term(_short_circuit(operator, parts), BOOLEAN)


def _is_worth_naming(parts: Sequence[str]) -> bool:
    """Tells whether to name the first part, so that guards do not repeat it and double the SQL at each level."""
    return len(parts[0]) > _LONGEST_REPEATED and not any("SELECT " in p for p in parts)  # no lambda can hold a query


def _needing_guards(parts: Sequence[str]) -> set[int]:
    return {position for position, part in enumerate(parts) if position and _MAY_FAIL.search(part)}


def _short_circuit(operator: str, parts: Sequence[str]) -> str:
    guarded = _needing_guards(parts)
    # Parts that need no guard stay outside it, where DuckDB can join on them.
    result = [part for position, part in enumerate(parts) if position not in guarded]
    if guarded:
        decided = "FALSE" if operator == "AND" else "TRUE"
        stops = " ".join(f"WHEN {part} IS {decided} THEN {decided}" for part in parts[: max(guarded)])
        result.append(f"CASE {stops} ELSE {f' {operator} '.join(parts[position] for position in sorted(guarded))} END")
    return f"({f' {operator} '.join(result)})"


def negated(value: Term) -> Term:
    return Term(f"(NOT {condition(value)})", BOOLEAN)


def comparable(terms: Sequence[Term]) -> list[Term]:
    """Casts terms to the type in which Spark compares them, and refuses nested types."""
    for term in terms:
        if kinds.is_map(term.type):
            raise QueryError("maps cannot be compared")
        if kinds.is_nested(term.type):
            raise refusal(f"comparing whole values of the type {type_name(term.type)}")
    return coerce(terms)


def comparison(sign: str, first: Term, second: Term) -> Term:
    left, right = comparable(operands(first, second))
    result = Term(f"({left.sql} {sign} {right.sql})", BOOLEAN)
    return result if "DISTINCT" in sign else unless_null(left, right, result)


def between(subject: Term, low: Term, high: Term) -> Term:
    return combine("AND", [comparison(">=", subject, low), comparison("<=", subject, high)])


def is_in(subject: Term, *values: Term) -> Term:
    first, *rest = comparable([subject, *values])
    return Term(f"({first.sql} IN ({', '.join(value.sql for value in rest)}))", BOOLEAN)


def case_when(tests: Sequence[Term], outcomes: Sequence[Term]) -> Term:
    """Builds a CASE. There is one outcome more than there are tests, and the last is the ELSE."""
    *values, last = coerce(outcomes)
    whens = " ".join(f"WHEN {condition(test)} THEN {value.sql}" for test, value in zip(tests, values, strict=True))
    return Term(f"(CASE {whens} ELSE {last.sql} END)", last.type)


def is_null(value: Term) -> Term:
    return Term(f"({value.sql} IS NULL)", BOOLEAN)


def _coalesce(first: Term, *rest: Term) -> Term:
    values = coerce([first, *rest])
    return Term(f"coalesce({', '.join(value.sql for value in values)})", values[0].type)


def _null_if(value: Term, other: Term) -> Term:
    def body(first: str, second: str) -> str:
        equal = comparison("=", Term(first, value.type), Term(second, other.type, other.constant))
        return f"CASE WHEN {equal.sql} THEN NULL ELSE {first} END"

    return Term(once(body, value.sql, other.sql), value.type)


def _greatest_or_least(name: str, first: Term, second: Term, *rest: Term) -> Term:
    terms = [first, second, *rest]
    values = comparable(terms)
    if values[0].type != STRING and any(term.type == STRING for term in terms):
        raise QueryError(f"{name}() cannot compare text with other types; cast it")
    return Term(f"{name}({', '.join(value.sql for value in values)})", values[0].type)


FUNCTIONS: dict[str, Function] = {
    "isnull": is_null,
    "isnotnull": lambda value: negated(is_null(value)),
    "if": lambda test, then, otherwise: case_when([test], [then, otherwise]),
    "nvl2": lambda value, then, otherwise: case_when([is_null(value)], [otherwise, then]),
    **dict.fromkeys(("coalesce", "nvl", "ifnull"), _coalesce),
    "nullif": _null_if,
    "greatest": partial(_greatest_or_least, "greatest"),
    "least": partial(_greatest_or_least, "least"),
}
