"""SQL that a user wrote. It is parsed only to be vetted: Spark gets the user's own words."""

from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from wap.sql.relations import BATCH
from wap.sql.text import literal

# They run code, build names at run time, or answer differently each time they are asked.
_FORBIDDEN_FUNCTIONS = {
    *("reflect", "try_reflect", "java_method", "identifier"),
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "monotonically_increasing_id"),
    *("spark_partition_id", "input_file_name", "input_file_block_start", "input_file_block_length"),
}
_KEYWORDS_OF_CHANCE = {"current_time", "current_user", "session_user", "tablesample"}
_MOVING_TIMES = {"now", "today", "yesterday", "tomorrow"}  # Spark reads DATE 'today' from its own clock
_CLOCKS: dict[str, Callable[[datetime], object]] = {
    **dict.fromkeys(("current_date", "curdate"), datetime.date),
    **dict.fromkeys(("current_timestamp", "now"), lambda now: now),
    "localtimestamp": lambda now: now.replace(tzinfo=None),
    "unix_timestamp": lambda now: int(now.timestamp()),
}
_TEXT_TOKENS = (TokenType.STRING, TokenType.RAW_STRING, TokenType.IDENTIFIER)
_NO_ARGUMENTS = [TokenType.L_PAREN, TokenType.R_PAREN]


def parse_condition(sql: str) -> exp.Expr:
    """A statement about one row."""
    select = _parse(f"SELECT {sql}")  # alone, a column named comment or load would start a statement
    parsed, *others = [part.pop() for part in list(select.iter_expressions())] or [select]
    if others or not isinstance(parsed, exp.Condition | exp.Paren | exp.Escape) or parsed.find(exp.Query):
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
    sql = f"({sql}\n)"  # the line break ends a trailing comment
    tokens, pieces, position = sqlglot.tokenize(sql, read="spark"), [], 0
    for index, token in enumerate(tokens):
        if token.start < position:
            continue
        # Comments go, so that Spark reads just what was vetted even if it ends a comment elsewhere.
        gap, last = " " * (token.start > position and token is not tokens[-1]), _end_of_clock(tokens, index)
        if last is None:
            pieces += [gap, sql[token.start : token.end + 1]]
        else:
            pieces += [gap, f"({literal(_CLOCKS[token.text.lower()](now.astimezone(UTC)))})"]
        position = (last or token).end + 1
    return "".join(pieces)


def _end_of_clock(tokens: list[Token], index: int) -> Token | None:
    token, name = tokens[index], tokens[index].text.lower()
    if name not in _CLOCKS or (index and tokens[index - 1].token_type in (TokenType.DOT, TokenType.ALIAS)):
        return None
    if [following.token_type for following in tokens[index + 1 : index + 3]] == _NO_ARGUMENTS:
        return tokens[index + 2]
    return token if name.startswith("current_") and token.token_type not in _TEXT_TOKENS else None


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
    for token in tokens:
        if token.token_type not in _TEXT_TOKENS and token.text.lower() in _KEYWORDS_OF_CHANCE:
            raise ValueError(f"{token.text} is not allowed in a check")
    for cast in parsed.find_all(exp.Cast, exp.TsOrDsToDate):
        is_time = not isinstance(cast, exp.Cast) or cast.to.is_type(*exp.DataType.TEMPORAL_TYPES)
        if is_time and cast.this.is_string and cast.this.name.strip().lower() in _MOVING_TIMES:
            raise ValueError(f"'{cast.this.name}' moves during an audit; use current_date or now()")
    return parsed
