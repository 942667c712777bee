"""Evaluates suite parameters, such as `{"$PARAMETER": "max_rows * 2"}`."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from typing import Any

from wap.core.checks.expectations.python_syntax import parse_expression
from wap.core.errors import CheckError

_MARK = "$PARAMETER"
_DIGITS = 309  # of the largest double; Python would work out a whole number of any length
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (math.sin, math.cos, math.tan, math.exp, math.trunc)},
    "abs": abs,
    "round": lambda number, ndigits=None: round(number, ndigits and max(ndigits, -_DIGITS)),
    "sgn": lambda number: (number > 0) - (number < 0),
    "datetime": datetime,
    "timedelta": timedelta,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}


def with_parameters(kwargs: Mapping[str, Any], parameters: Mapping[str, Any], now: datetime) -> dict[str, Any]:
    def resolved(value: Any) -> Any:
        if isinstance(value, dict) and _MARK in value:
            expression = str(value[_MARK]).strip()
            saved = {name.removeprefix(f"{_MARK}."): item for name, item in value.items() if name != _MARK}
            value = _value(expression, {**saved, **parameters}, now)
        return value.isoformat() if isinstance(value, date) else value

    return {name: resolved(value) for name, value in kwargs.items()}


def _value(expression: str, parameters: Mapping[str, Any], now: datetime) -> Any:
    if expression in parameters:
        return parameters[expression]
    functions = {**_FUNCTIONS, "now": lambda: now.replace(tzinfo=None)}

    def evaluate(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name) if name in parameters:
                return _operand(parameters[name])
            case ast.Name(id=name) if name.lower() in _CONSTANTS:
                return _CONSTANTS[name.lower()]
            case ast.Name(id=name):
                raise CheckError(
                    f"the parameter {name} has no value. Give it under parameters in the contract, "
                    f"or with --parameter {name}=VALUE"
                )
            case ast.UnaryOp(op=sign, operand=operand):
                return _OPERATORS[type(sign)](evaluate(operand))
            case ast.BinOp(left=left, op=sign, right=right):
                return _bounded(_OPERATORS[type(sign)](evaluate(left), evaluate(right)))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                return functions[name](*map(evaluate, args), **{str(k.arg): evaluate(k.value) for k in keywords})
        raise SyntaxError

    try:
        return evaluate(parse_expression(expression.replace("^", "**"), "the parameter expression"))
    except (SyntaxError, KeyError, TypeError, ValueError, ArithmeticError, RecursionError):
        raise CheckError(f"the parameter expression {expression!r:.200} cannot be worked out") from None


def _bounded(result: Any) -> Any:
    if isinstance(result, int) and abs(result) >= 10**_DIGITS:
        raise CheckError(f"the parameter expression makes a number over the limit of {_DIGITS} digits. Mend it")
    return result


def _operand(value: Any) -> Any:
    if isinstance(value, int | float):
        return value
    try:
        return float(str(value))
    except ValueError:
        return datetime.fromisoformat(str(value))
