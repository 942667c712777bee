"""Limits on the size and the depth of a user's SQL. Past a limit, each function raises ValueError."""

import operator
from collections.abc import Callable

from sqlglot import Token, TokenType, exp

MAX_CHARACTERS = 1_000_000  # room for an IN list of 100,000 codes
MAX_NESTING = 50  # brackets and CASEs inside one another; people write under 15
MAX_CHAIN = 200  # operations that each take the last one's result; both engines recurse on them
MAX_SELECTS = 200  # in one query; each is a level of an engine's plan
MAX_QUERY_LEVELS = 20  # queries inside queries; past it Spark takes minutes to plan
MAX_COPIED_PARTS = 1000  # what BETWEEN and the like may add, beyond `_FREE_COPIES` of the whole
MAX_MADE_SIZE = 10_000  # characters or elements; an engine makes such a value for thousands of rows at once
_FREE_COPIES = 10  # CASE over a short expression, however many its branches
TOO_DEEP = f"it is nested too deeply, past the limit of {MAX_NESTING} levels. Split it up"
SIZED_BY = {"space": 0, "repeat": 1, "array_repeat": 1, "lpad": 1, "rpad": 1, "array_insert": 1, "sequence": 1}

_ARITHMETIC: dict[type, Callable[..., float]] = {exp.Add: operator.add, exp.Sub: operator.sub, exp.Mul: operator.mul}
_NO_OPERATIONS = (exp.Paren, exp.Column, exp.Identifier, exp.Literal, exp.From, exp.Where, exp.Subquery)
OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)


def require_shallow(tokens: list[Token]) -> None:
    """Refuses SQL whose brackets and CASEs nest too deeply, or that has too many SELECTs."""
    # `case` and `end` may also name columns, so a CASE counts from its first WHEN, and never past its brackets.
    cases, depth, unopened = [0], 0, [0]
    for token in tokens:
        kind = token.token_type
        if kind in OPENING:
            depth += 1
            cases.append(0)
            unopened.append(0)
        elif kind in _CLOSING and len(cases) > 1:
            depth -= 1 + cases.pop()
            unopened.pop()
        elif kind == TokenType.CASE:
            unopened[-1] += 1
        elif kind == TokenType.WHEN and unopened[-1]:
            depth, cases[-1], unopened[-1] = depth + 1, cases[-1] + 1, unopened[-1] - 1
        elif kind == TokenType.END and cases[-1]:
            depth, cases[-1] = depth - 1, cases[-1] - 1
        if depth > MAX_NESTING:
            raise ValueError(TOO_DEEP)
    if sum(token.token_type == TokenType.SELECT for token in tokens) > MAX_SELECTS:
        raise ValueError(f"it has over the limit of {MAX_SELECTS} SELECTs. Split it up")


def require_small_plan(parsed: exp.Expr) -> None:
    """Refuses SQL that, however short, stands for a long chain of operations, a huge plan or a huge value."""
    parts = copied = 0
    waiting = [(parsed, 0, 1, 1.0)]
    while waiting:
        node, chain, copies, size = waiting.pop()
        parts, copied = parts + 1, copied + copies
        if isinstance(node, exp.Select) and _query_level(node) > MAX_QUERY_LEVELS:
            raise ValueError(f"its queries nest past the limit of {MAX_QUERY_LEVELS} levels. List them in one WITH")
        if chain > MAX_CHAIN:
            raise ValueError(f"it chains over the limit of {MAX_CHAIN} operations. Group them in brackets")
        if (made := size * _size_made(node)) > MAX_MADE_SIZE:
            raise ValueError(
                f"{node.name}() would pass the limit of {MAX_MADE_SIZE:,} characters or elements. Lower the size"
            )
        size = made if isinstance(node, exp.Anonymous) and node.name.lower() in ("repeat", "array_repeat") else size
        for part in node.iter_expressions():
            is_balanced = isinstance(part, exp.Connector) and type(part) is type(node)  # both engines rebalance these
            is_step = not (is_balanced or isinstance(part, _NO_OPERATIONS))
            waiting.append((part, chain + is_step, copies * (_uses(node) if part is node.this else 1), size))
    if copied > _FREE_COPIES * parts + MAX_COPIED_PARTS:
        raise ValueError(
            f"BETWEEN, nullif, CASE and LIKE ANY repeat their subject, and nested like this they pass the limit of "
            f"{MAX_COPIED_PARTS:,} copied parts. Use IN, or CASE WHEN"
        )


def _query_level(select: exp.Select) -> int:
    return 1 + (_query_level(outer) if (outer := select.parent_select) else 0)


def _uses(node: exp.Expr) -> int:
    """Counts how often an engine writes out the node's first part."""
    if isinstance(node, exp.Case):
        return len(node.args["ifs"])
    if isinstance(node, exp.Like | exp.ILike) and isinstance(node.expression, exp.Any | exp.All):
        return max(len(node.expression.this.expressions), 1)
    return 2 if isinstance(node, exp.Between | exp.Nullif) else 1


def _size_made(node: exp.Expr) -> float:
    """Returns the size of the value that a call makes, as far as the SQL states it. A column counts as one."""
    position = SIZED_BY.get(node.name.lower()) if isinstance(node, exp.Anonymous) else None
    if position is None or position >= len(node.expressions):
        return 1
    stated = [_stated_number(argument) for argument in node.expressions]
    if node.name.lower() == "sequence":
        return abs(stated[1] - stated[0]) / max(map(abs, [*stated[2:], 1])) + 1
    return max(abs(stated[position]), 1)


def _stated_number(node: exp.Expr) -> float:
    if isinstance(node, exp.Literal) and node.is_number:
        return float(node.name)
    if isinstance(node, exp.Paren | exp.Cast | exp.Neg):
        return _stated_number(node.this) * (-1 if isinstance(node, exp.Neg) else 1)
    if type(node) in _ARITHMETIC:
        return _ARITHMETIC[type(node)](_stated_number(node.this), _stated_number(node.expression))
    return 1
