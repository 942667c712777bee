"""SQL that a user wrote. It is parsed only to be vetted: Spark gets the user's own text."""

import re
from datetime import datetime
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from wap.sql.relations import BATCH
from wap.sql.text import literal

# They run code, build names at run time, or answer differently each time they are asked.
_FORBIDDEN_FUNCTIONS = {
    *("reflect", "try_reflect", "java_method", "identifier"),
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "monotonically_increasing_id"),
}
_CLOCK = re.compile(r"(current_date|current_timestamp)\b(\s*\(\s*\))?|(now|curdate|localtimestamp)\s*\(\s*\)", re.I)
_TEXT_TOKENS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER)


def parse_condition(sql: str) -> exp.Expr:
    """A statement about one row."""
    parsed = _parse(sql)
    if not isinstance(parsed, exp.Condition | exp.Paren | exp.Escape) or parsed.find(exp.Query):
        raise ValueError("it must be a condition on one row, such as amount > 0, with no query in it")
    if parsed.find(exp.AggFunc, exp.Window):
        raise ValueError("it must be a condition on one row. For a sum, a mean or a count, use an expectation")
    return parsed


def parse_query(sql: str) -> exp.Query:
    """A query that reads `{batch}` and other tables by their plain names."""
    parsed = _parse(query_text(sql))
    if not isinstance(parsed, exp.Query) or parsed.find(exp.DML, exp.DDL, exp.Into, exp.QueryTransform):
        raise ValueError("it must be one SELECT")
    if any(table.db or not isinstance(table.this, exp.Identifier) for table in parsed.find_all(exp.Table)):
        raise ValueError("it can read only {batch} and this project's tables, by their plain names")
    return parsed


def query_text(sql: str) -> str:
    return sql.replace("{batch}", BATCH).strip().rstrip("; \n")


def tables_read(query: exp.Query) -> tuple[str, ...]:
    local = {BATCH, *(cte.alias for cte in query.find_all(exp.CTE))}
    return tuple(sorted({table.name for table in query.find_all(exp.Table)} - local))


def columns_read(condition: exp.Expr) -> list[str]:
    return [column.parts[0].name for column in condition.find_all(exp.Column, bfs=False)]


def embed(sql: str, now: datetime) -> str:
    """Vetted SQL, ready to stand inside a larger query, with its clock stopped at `now`."""
    pieces, position = [], 0
    for token in sqlglot.tokenize(sql, read="spark"):
        if token.token_type not in _TEXT_TOKENS and (clock := _CLOCK.match(sql, token.start)):
            pieces += [sql[position : token.start], literal(now.date() if "date" in clock[0].lower() else now)]
            position = clock.end()
    # The line break ends a trailing comment.
    return "(" + "".join(pieces) + sql[position:] + "\n)"


def _parse(sql: str) -> exp.Expr:
    try:
        tokens = sqlglot.tokenize(sql, read="spark")
        if any(token.token_type == TokenType.SEMICOLON for token in tokens):
            raise ValueError("it must be one piece of SQL, with no semicolon")
        parsed = sqlglot.parse_one(sql, read="spark")
    except ParseError as error:
        near = f" near {error.errors[0]['highlight']!r}" if error.errors else ""
        raise ValueError(f"it is not valid Spark SQL{near}") from None
    except SqlglotError:
        raise ValueError("it is not valid Spark SQL: look for an unclosed quote") from None
    except RecursionError:
        raise ValueError("it is nested too deeply; split it up") from None
    for token, following in pairwise(tokens):
        if following.token_type == TokenType.L_PAREN and token.text.lower() in _FORBIDDEN_FUNCTIONS:
            raise ValueError(f"{token.text}() is not allowed in a check")
    return parsed
