"""Translates every form of `row_condition` into one Spark SQL condition."""

import ast
import re
from dataclasses import replace
from typing import Any

from pyarrow import types as kinds

from wap.core.checks.expectations.domain import as_set_of, as_value_of
from wap.core.checks.expectations.python_regex import as_java
from wap.core.checks.expectations.python_syntax import parse_expression
from wap.core.checks.scope import Column, Scope
from wap.core.errors import CheckError
from wap.core.sql.text import all_of, any_of, is_in, literal

_SIGNS = {"==": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_AST_SIGNS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_TEXT_TESTS = {"startswith": "startswith", "endswith": "endswith", "contains": "regexp_like"}
_COL_FORM = re.compile(
    r"""\s*col\("(?P<column>[^"]+)"\)\s*(?:(?P<present>(?i:\.notnull\(\)))|(?P<sign>[=!<>]=|[<>])\s*
    (?:(?P<number>[+-]?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)|(?:date\()?["'](?P<text>[^"']*)["']\)?))\s*""",
    re.VERBOSE,
)
_PANDAS_TOKEN = re.compile(r"""(?P<text>"(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?)|`(?P<name>[^`]*)`|(?P<sign>[&|])""")
_ONLY_IN_PANDAS = re.compile(r"[&~]|(?<!\|)\|(?!\|)|\bin\s*\[|==\s*\[|\.\w+\(")


def row_condition(scope: Scope, condition: Any, parser: str | None) -> str:
    if not condition:
        return "TRUE"
    try:
        return _from_text(scope, condition, parser) if isinstance(condition, str) else _typed(scope, condition, parser)
    except (KeyError, TypeError, ValueError, SyntaxError, RecursionError):
        raise CheckError(f"its row_condition cannot be read: {condition!r:.200}") from None


def _typed(scope: Scope, condition: dict[str, Any], parser: str | None) -> str:
    match condition["type"]:
        case "and" | "or" as kind:
            return (all_of if kind == "and" else any_of)(_typed(scope, c, parser) for c in condition["conditions"])
        case "pass_through":
            return _from_text(scope, condition["pass_through_filter"], parser)
    column = scope.column(condition["column"]["name"])
    match condition["type"]:
        case "nullity":
            return f"{column.sql} IS {'NULL' if condition['is_null'] else 'NOT NULL'}"
        case "column_comparison":
            return f"{column.sql} {_SIGNS[condition['operator']]} {scope.column(condition['other_column']['name']).sql}"
        case "comparison":
            return _compared(column, condition["operator"], condition["parameter"])
    raise ValueError


def _compared(column: Column, sign: str, value: Any) -> str:
    if sign in ("IN", "NOT_IN"):
        return f"{'NOT ' if sign == 'NOT_IN' else ''}({is_in(column.sql, as_set_of(column, value))})"
    return f"{column.sql} {_SIGNS[sign]} {literal(as_value_of(column, value))}"


def _from_text(scope: Scope, text: str, parser: str | None) -> str:
    if found := _COL_FORM.fullmatch(text):
        column = scope.column(found["column"])
        if found["present"]:
            return f"{column.sql} IS NOT NULL"
        return _compared(column, found["sign"], ast.literal_eval(found["number"]) if found["number"] else found["text"])
    # A saved pass-through filter does not say which engine it was written for.
    bare = _PANDAS_TOKEN.sub(lambda token: token["sign"] or " x ", text)
    if parser == "pandas" or (parser != "spark" and _ONLY_IN_PANDAS.search(bare)):
        return _PandasQuery(scope).sql(text)
    return scope.condition(text)[0]


class _PandasQuery:
    """Translates a `DataFrame.query`, in which NaN is missing, and a comparison with a missing value is false."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.quoted: dict[str, str] = {}

    def _as_python(self, token: re.Match[str]) -> str:
        if token["name"] is None:
            return token["text"] or {"&": " and ", "|": " or "}[token["sign"]]
        placeholder = f"_wap_{len(self.quoted)}"
        self.quoted[placeholder] = token["name"]
        return placeholder

    def sql(self, text: str) -> str:
        return self._condition(parse_expression(_PANDAS_TOKEN.sub(self._as_python, text).strip(), "its row_condition"))

    def _column(self, name: str) -> Column:
        column = self.scope.column(self.quoted.get(name, name))
        return replace(column, sql=f"nanvl({column.sql}, NULL)") if kinds.is_floating(column.type) else column

    def _condition(self, node: ast.expr) -> str:
        match node:
            case ast.BoolOp(op=joiner, values=parts):
                return (all_of if isinstance(joiner, ast.And) else any_of)(map(self._condition, parts))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return f"NOT ({self._condition(operand)})"
            case ast.Compare(left=left, ops=signs, comparators=rights):
                return all_of(map(self._comparison, [left, *rights], signs, rights))
            case ast.Call(func=ast.Attribute(value=subject, attr="isin"), args=[values]):
                return self._comparison(subject, ast.In(), values)
            case ast.Call(func=ast.Attribute(value=subject, attr="isna" | "isnull" | "notna" | "notnull" as test)):
                return f"{self._value(subject)} IS {'NULL' if test.startswith('is') else 'NOT NULL'}"
            case ast.Call(
                func=ast.Attribute(value=ast.Attribute(value=subject, attr="str"), attr=test),
                args=[ast.Constant(value=str() as text)],
                keywords=[],
            ):
                sought = as_java(text, from_pandas=True) if test == "contains" else text
                return f"coalesce({_TEXT_TESTS[test]}({self._value(subject)}, {literal(sought)}), FALSE)"
        return f"coalesce({self._value(node)}, FALSE)"

    def _comparison(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> str:
        if isinstance(sign, ast.NotEq | ast.NotIn):
            return f"NOT {self._comparison(left, ast.Eq(), right)}"
        if isinstance(left, ast.Name) and isinstance(right, ast.List | ast.Tuple | ast.Constant):
            name = _AST_SIGNS[type(sign)] if isinstance(right, ast.Constant) else "IN"
            return f"coalesce({_compared(self._column(left.id), name, ast.literal_eval(right))}, FALSE)"
        return f"coalesce({self._value(left)} {_SIGNS[_AST_SIGNS[type(sign)]]} {self._value(right)}, FALSE)"

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Name(id=name):
                return self._column(name).sql
            case ast.BinOp(left=left, op=sign, right=right):
                symbol = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}[type(sign)]
                return f"({self._value(left)} {symbol} {self._value(right)})"
        return literal(ast.literal_eval(node))
