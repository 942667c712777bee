"""Parses parameter expressions and pandas conditions, which are written as Python. They are never run."""

import ast

from wap.core.errors import CheckError
from wap.core.sql.limits import MAX_CHARACTERS, MAX_NESTING


def parse_expression(text: str, what: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise CheckError(f"{what} is over the limit of {MAX_CHARACTERS:,} characters. Shorten it")
    too_deep = CheckError(f"{what} nests or chains over the limit of {MAX_NESTING} operations. Split it up")
    try:
        tree = ast.parse(text, mode="eval").body
    except (RecursionError, MemoryError):  # the second is the parser's word for a full stack
        raise too_deep from None
    except SyntaxError as error:
        raise too_deep if "too many nested" in error.msg else error from None
    level = [tree]
    for _ in range(MAX_NESTING + 1):
        level = [part for node in level for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    if level:
        raise too_deep
    return tree
