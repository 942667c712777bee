"""Lists the Spark SQL that the embedded engine runs. A test compares each entry with Spark; the rest is refused."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from pyarrow import types as kinds
from sqlglot import exp

from wap.adapters.engines.embedded import logic, nested, numbers, strings, times
from wap.adapters.engines.embedded.casts import cast
from wap.adapters.engines.embedded.errors import Unlisted, refusal
from wap.adapters.engines.embedded.terms import NULL, Function, Term, string
from wap.adapters.engines.embedded.types import BOOLEAN
from wap.core.errors import QueryError
from wap.core.sql.types import from_parsed, parse_type

Translate = Callable[[exp.Expr], Term]
Rule = Callable[[Translate, Any], Term]
_SIGNS: dict[type[exp.Expr], str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_COMPARISONS |= {exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM"}
_CAST_FUNCTIONS = ("boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "string", "date", "timestamp")
_CASES = ("upper", "ucase", "lower", "lcase")
_signature = cache(inspect.signature)


def rule_key(node: exp.Expr) -> type[exp.Expr] | str:
    """Returns a node's key in `RULES`: a function's name, or else sqlglot's class for it."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else type(node)


def allow_only(node: exp.Expr, *read: str) -> None:
    """Refuses a node that has parts beyond those that the caller reads."""
    if any(value for name, value in node.args.items() if name not in read):
        raise refusal(node.sql("spark"))


def apply_function(name: str, function: Function, arguments: Sequence[object]) -> Term:
    try:
        _signature(function).bind(*arguments)
    except TypeError:
        raise QueryError(f"{name}() has the wrong number of arguments") from None
    return function(*arguments)


def _by_name(function: Function) -> Rule:
    return lambda term, node: apply_function(node.name, function, [term(argument) for argument in node.expressions])


def _of(function: Function, *parts: str) -> Rule:
    def rule(term: Translate, node: exp.Expr) -> Term:
        allow_only(node, *parts)
        return function(*(term(node.args[part]) for part in parts if node.args.get(part)))

    return rule


def _literal(_: Translate, node: exp.Literal) -> Term:
    return string(node.name) if node.is_string else numbers.number(node.name)


def _negative(term: Translate, node: exp.Neg) -> Term:
    if isinstance(node.this, exp.Literal) and node.this.is_number:
        return numbers.number(f"-{node.this.name}")
    return numbers.negative(term(node.this))


def _connective(term: Translate, node: exp.Connector) -> Term:
    parts, waiting = [], list[exp.Expr]([node])
    while waiting:  # no recursion: a chain may be thousands long
        if isinstance(part := waiting.pop(), exp.Paren):
            waiting.append(part.this)
        elif type(part) is type(node):
            waiting += [part.expression, part.this]
        else:
            parts.append(term(part))
    return logic.combine(node.key.upper(), parts)


def _comparison(term: Translate, node: exp.Binary) -> Term:
    return logic.comparison(_COMPARISONS[type(node)], term(node.left), term(node.right))


def _in(term: Translate, node: exp.In) -> Term:
    allow_only(node, "this", "expressions")
    if not node.expressions:
        raise QueryError("IN needs a value to look among")
    return logic.is_in(*map(term, (node.this, *node.expressions)))


def _is(term: Translate, node: exp.Is) -> Term:
    subject = term(node.this)
    if isinstance(node.expression, exp.Null):
        test = logic.is_null(subject)
    else:
        test = Term(f"({logic.condition(subject)} IS {term(node.expression).sql})", BOOLEAN)
    return logic.negated(test) if node.args.get("negate") else test


def _like(term: Translate, node: exp.Expr) -> Term:
    like, escape = (node.this, node.expression.name) if isinstance(node, exp.Escape) else (node, "\\")
    patterns, word = [like.expression], "OR"
    if isinstance(like.expression, exp.Any | exp.All):
        listed = like.expression.this
        patterns = listed.expressions if isinstance(listed, exp.Tuple) else [listed]
        word = "OR" if isinstance(like.expression, exp.Any) else "AND"
    subject, any_case = term(like.this), isinstance(like, exp.ILike)
    tests = [strings.like(subject, term(pattern), escape, any_case=any_case) for pattern in patterns]
    return logic.combine(word, [logic.negated(test) if like.args.get("negate") else test for test in tests])


def _case(term: Translate, node: exp.Case) -> Term:
    tests = [term(branch.this) for branch in node.args["ifs"]]
    if node.this:
        subject = term(node.this)
        tests = [logic.comparison("=", subject, value) for value in tests]
    outcomes = [branch.args["true"] for branch in node.args["ifs"]] + [node.args.get("default") or exp.Null()]
    return logic.case_when(tests, [term(outcome) for outcome in outcomes])


def _arithmetic(term: Translate, node: exp.Expr) -> Term:
    steps = []
    while type(node) in _SIGNS:  # no recursion: a sum may be over hundreds of columns
        steps.append((_SIGNS[type(node)], node.expression))
        node = node.this
    left = term(node)
    for sign, operand in reversed(steps):
        right = term(operand)
        temporal = times.is_temporal(left.type) or times.is_temporal(right.type)
        left = times.arithmetic(left, sign, right) if temporal else numbers.arithmetic(left, sign, right)
    return left


def _concatenated(term: Translate, node: exp.DPipe) -> Term:
    if isinstance(node.right, exp.Add | exp.Sub):
        raise Unlisted("without brackets")  # sqlglot and Spark group it differently
    return strings.concat(term(node.left), term(node.right))


def _cast(term: Translate, node: exp.Cast) -> Term:
    allow_only(node, "this", "to", "safe")
    try:
        target = from_parsed(node.to)
    except (KeyError, ValueError):
        raise Unlisted from None
    value = term(node.this)
    result = cast(value, target, or_null=bool(node.args.get("safe")))
    is_suffixed = isinstance(node, exp.TryCast) and not node.args.get("safe") and node.this.is_int  # 10L is a literal
    return Term(result.sql, target, value.constant if is_suffixed and kinds.is_integer(target) else None)


def _cast_function(name: str) -> Function:
    return lambda value: cast(value, parse_type(name))


def _trim(term: Translate, node: exp.Trim) -> Term:
    allow_only(node, "this", "expression", "position")
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")).upper(), "trim")
    return strings.trimmed(name, *(term(part) for part in (node.this, node.expression) if part))


def _substring(term: Translate, node: exp.Substring) -> Term:
    parts = (node.args.get(name) for name in ("this", "start", "length"))
    return strings.substring(*(term(part) for part in parts if part))


def _recased(term: Translate, node: exp.Anonymous) -> Term:
    # Spark reads upper(lower(s)) as upper(s), which differs for letters such as İ.
    arguments = node.expressions
    while len(arguments) == 1 and rule_key(arguments[0]) in _CASES:
        arguments = arguments[0].expressions
    return strings.FUNCTIONS[node.name.lower()](*map(term, arguments))


def _extract(term: Translate, node: exp.Extract) -> Term:
    if (part := times.PARTS.get(node.name.lower())) is None:
        raise Unlisted
    return part(term(node.expression))


def _difference(term: Translate, node: exp.Anonymous) -> Term:
    if len(node.expressions) == 3:
        unit, start, end = node.expressions
        return times.elapsed(unit.name, term(start), term(end))
    return times.days_between(*map(term, node.expressions))


def _subscript(term: Translate, node: exp.Bracket) -> Term:
    if len(node.expressions) != 1:
        raise Unlisted
    return nested.element(term(node.this), term(node.expressions[0]), first=0, or_null=False)


def _dot(term: Translate, node: exp.Dot) -> Term:
    if not isinstance(node.expression, exp.Identifier):
        raise Unlisted
    return nested.field(term(node.this), node.expression.name)


_FUNCTIONS = logic.FUNCTIONS | numbers.FUNCTIONS | strings.FUNCTIONS | times.FUNCTIONS | nested.FUNCTIONS
_FUNCTIONS |= {name: _cast_function(name) for name in _CAST_FUNCTIONS}
# Syntax by sqlglot's class for it, and functions by Spark's name.
RULES: dict[type[exp.Expr] | str, Rule] = {
    exp.Literal: _literal,
    exp.RawString: lambda _, node: string(node.name),
    exp.Concat: lambda _, node: string("".join(part.name for part in node.expressions)),  # literals side by side
    exp.Null: lambda _, __: NULL,
    exp.Boolean: lambda _, node: Term(str(node.this).upper(), BOOLEAN),
    exp.Interval: lambda _, node: times.interval(
        node.name if isinstance(node.this, exp.Literal) else "", node.text("unit")
    ),
    exp.Paren: lambda term, node: term(node.this),
    exp.Not: _of(logic.negated, "this"),
    exp.And: _connective,
    exp.Or: _connective,
    **dict.fromkeys(_COMPARISONS, _comparison),
    exp.Between: _of(logic.between, "this", "low", "high"),
    exp.In: _in,
    exp.Is: _is,
    exp.Case: _case,
    exp.Cast: _cast,
    exp.TryCast: _cast,
    exp.Neg: _negative,
    **dict.fromkeys(_SIGNS, _arithmetic),
    exp.IntDiv: _of(numbers.whole_quotient, "this", "expression"),
    exp.DPipe: _concatenated,
    exp.Trim: _trim,
    exp.Substring: _substring,
    exp.StrPosition: _of(strings.locate, "substr", "this", "position"),
    **dict.fromkeys((exp.Like, exp.ILike, exp.Escape), _like),
    exp.RegexpLike: _of(strings.rlike, "this", "expression"),
    exp.Extract: _extract,
    exp.Bracket: _subscript,
    exp.Dot: _dot,
    **dict.fromkeys(("datediff", "date_diff", "timestampdiff"), _difference),
    **{name: _by_name(function) for name, function in _FUNCTIONS.items()},
    **dict.fromkeys(_CASES, _recased),
}
