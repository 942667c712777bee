"""Vets SQL that a user wrote. It is parsed only for that: Spark gets the user's own text."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, ClassVar

from sqlglot import Token, TokenType, exp
from sqlglot.dialects import Spark
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.spark import SparkParser

from wap.core.sql import limits
from wap.core.sql.forbidden import ARGUMENTS_BEFORE_OPTIONS, TEXT_TOKENS, vet_node, vet_tokens
from wap.core.sql.relations import BATCH
from wap.core.sql.text import literal, unsubstituted

_REREADS = 20  # of each token, on average; ordinary SQL takes under 3
_STACK_FRAMES = 4000  # sqlglot takes up to 35 for each level of nesting

_GENERATORS = {
    *("explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer", "stack"),
    *("json_tuple", "variant_explode", "variant_explode_outer"),
}
_CLOCKS: dict[str, Callable[[datetime], object]] = {
    **dict.fromkeys(("current_date", "curdate"), datetime.date),
    **dict.fromkeys(("current_timestamp", "now"), lambda now: now),
    "localtimestamp": lambda now: now.replace(tzinfo=None),
    "unix_timestamp": lambda now: int(now.timestamp()),
}
_NO_ARGUMENTS = [TokenType.L_PAREN, TokenType.R_PAREN]
_SPARK = Spark()
_STACK_LOCK = threading.RLock()


class _Tokenizer(Spark.Tokenizer):  # type: ignore[misc]
    COMMANDS: ClassVar[set[TokenType]] = set()  # else all that follows BEGIN SHOW is one token, and is not vetted


class SinglePassParser(SparkParser):
    """Reads `date(x)` once. sqlglot reads it as a type and again as a call, which doubles the work at each level."""

    def _parse_types(self, check_func: bool = False, *args: Any, **kwargs: Any) -> exp.Expr | None:
        is_call = check_func and self._next.token_type in limits.OPENING
        if is_call or self._curr.token_type == TokenType.IDENTIFIER:  # a quoted type would go to a parser of its own
            return None
        return super()._parse_types(check_func, *args, **kwargs)


class _VettingParser(SinglePassParser):
    """Leaves calls under their own names, and gives up if sqlglot backtracks too much."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {
        name: build
        for name, build in SparkParser.FUNCTIONS.items()
        if name.lower() not in {*limits.SIZED_BY, *_GENERATORS, *ARGUMENTS_BEFORE_OPTIONS}
    }
    _reread = 0

    def _retreat(self, index: int) -> None:
        self._reread += max(self._index - index, 0)
        if self._reread > _REREADS * (len(self._tokens) + limits.MAX_NESTING):
            raise ValueError(f"its nested parts take over the limit of {_REREADS} readings to tell apart. Split it up")
        super()._retreat(index)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Raises Python's recursion limit, so that wap's limits hold however deep the caller's stack is."""
    with _STACK_LOCK:
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(before + _STACK_FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(before)


@lru_cache(maxsize=64)  # one run vets a rule several times
def parse_condition(sql: str) -> exp.Expr:
    """Parses and vets a condition on one row. Callers share the result, and must not change it."""
    if (parsed := parse_expression(sql)).find(exp.AggFunc, exp.Window):
        raise ValueError("it must be a condition on one row. For this window or aggregate, use an expectation")
    return parsed


@lru_cache(maxsize=64)
def parse_expression(sql: str) -> exp.Expr:
    """Parses and vets an expression that has no query in it."""
    select = _parse(f"SELECT {sql}")  # alone, a column named comment or load would start a statement
    parsed, *others = [part.pop() for part in list(select.iter_expressions())] or [select]
    if others or not isinstance(parsed, exp.Condition | exp.Paren | exp.Escape | exp.Filter) or parsed.find(exp.Query):
        raise ValueError("it must be a condition on one row, such as amount > 0, with no query in it")
    return parsed


def tokens_of(sql: str) -> list[Token]:
    return list(_Tokenizer(_SPARK).tokenize(sql))


def parse_query(sql: str) -> exp.Query:
    """Parses and vets a query that reads `{batch}` and other tables by their plain names."""
    parsed = _parse(query_text(sql))
    if not isinstance(parsed, exp.Query) or parsed.find(exp.DML, exp.DDL, exp.Into, exp.QueryTransform):
        raise ValueError("it must be one SELECT")
    if not all(map(_is_plain_source, parsed.find_all(exp.Table, exp.Lateral))):
        raise ValueError("it can read only {batch} and this project's tables, by their plain names")
    return parsed


def _is_plain_source(source: exp.Expr) -> bool:
    inner = source.this
    if isinstance(source, exp.Lateral):
        return isinstance(inner, exp.Query) or (isinstance(inner, exp.Anonymous) and inner.name.lower() in _GENERATORS)
    return isinstance(inner, exp.Identifier) and not source.args.get("db")


def query_text(sql: str) -> str:
    return sql.replace("{batch}", BATCH).strip().rstrip("; \n")


def tables_read(query: exp.Query) -> tuple[str, ...]:
    """Lists the tables that a query reads. A WITH hides a name from the catalog only where Spark has it in scope."""
    read, waiting = set(), list[tuple[exp.Expr, set[str]]]([(query, {BATCH})])
    while waiting:
        node, local = waiting.pop()
        if isinstance(node, exp.Table) and node.name.lower() not in local:
            read.add(node.name)
        with_ = node.args.get("with_")
        for cte in with_.expressions if with_ else ():
            before, local = local, local | {cte.alias.lower()}
            waiting.append((cte, local if with_ and with_.recursive else before))
        waiting += [(part, local) for part in node.iter_expressions() if part is not with_]
    return tuple(sorted(read))


def columns_read(condition: exp.Expr) -> list[str]:
    return [column.parts[0].name for column in condition.find_all(exp.Column, bfs=False)]


def embed(sql: str, now: datetime) -> str:
    """Returns vetted SQL ready to stand inside a larger query, with each call for the time replaced by `now`."""
    sql = f"({sql}\n)"  # the line break ends a trailing comment
    tokens, pieces, position = tokens_of(sql), list[str](), 0
    for index, token in enumerate(tokens):
        if token.start < position or token.token_type == TokenType.HINT:
            continue
        # Comments go, so that Spark reads just what was vetted even if it ends a comment elsewhere.
        gap, last = " " * (token.start > position and token is not tokens[-1]), _end_of_clock(tokens, index)
        if index and _continues_text(sql, tokens[index - 1], token):
            pieces[-1] = f"{pieces[-1][:-1]}\\{_as_vetted(sql, token)}"
        elif last is None:
            pieces += [gap, _as_vetted(sql, token)]
        else:
            pieces += [gap, f"({literal(_CLOCKS[token.text.lower()](now.astimezone(UTC)))})"]
        position = (last or token).end + 1
    return "".join(pieces)


def _continues_text(sql: str, before: Token, token: Token) -> bool:
    """Tells whether a doubled quote parts two tokens. Before Spark 4.1, it must be escaped, or 'it''s' is its."""
    are_texts = before.token_type == token.token_type == TokenType.STRING
    return are_texts and token.start == before.end + 1 and sql[before.end] == sql[token.start]


def _as_vetted(sql: str, token: Token) -> str:
    written = sql[token.start : token.end + 1]
    if token.token_type not in (TokenType.STRING, TokenType.RAW_STRING):
        return written
    if "${" in written:
        written = unsubstituted(written) if token.token_type == TokenType.STRING else literal(token.text)
    # Else Spark could take the letter before it for the mark of raw text, or the reverse, and end it elsewhere.
    return " " * sql[token.start - 1].isalnum() + written


def _end_of_clock(tokens: list[Token], index: int) -> Token | None:
    token, name = tokens[index], tokens[index].text.lower()
    if name not in _CLOCKS or (index and tokens[index - 1].token_type in (TokenType.DOT, TokenType.ALIAS)):
        return None
    if [following.token_type for following in tokens[index + 1 : index + 3]] == _NO_ARGUMENTS:
        return tokens[index + 2]
    return token if name.startswith("current_") and token.token_type not in TEXT_TOKENS else None


def _parse(sql: str) -> exp.Expr:
    if len(sql.removeprefix("SELECT ")) > limits.MAX_CHARACTERS:
        raise ValueError(f"it is over the limit of {limits.MAX_CHARACTERS:,} characters. Keep long lists in a table")
    try:
        tokens = tokens_of(sql)
        limits.require_shallow(tokens)
        vet_tokens(tokens)
        with room_to_recurse():
            parsed = _VettingParser(dialect=_SPARK).parse(tokens, sql)[0]
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise ValueError(limits.TOO_DEEP) from None
        near = f" near {error.errors[0]['highlight'][:80]!r}" if error.errors else ""
        raise ValueError(f"it is not valid Spark SQL{near}") from None
    except SqlglotError:
        raise ValueError("it is not valid Spark SQL: look for an unclosed quote") from None
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    if parsed is None:
        raise ValueError("it is empty")
    with room_to_recurse():
        limits.require_small_plan(parsed)
    for node in parsed.walk():
        vet_node(node)
    return parsed
