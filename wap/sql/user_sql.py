"""SQL that a user wrote. It is parsed only to be vetted: Spark gets the user's own words."""

import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar

from sqlglot import Token, TokenType, exp
from sqlglot.dialects import Spark
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.spark import SparkParser

from wap.sql.relations import BATCH
from wap.sql.text import literal, unsubstituted

MAX_CHARACTERS = 1_000_000  # room for an IN list of 100,000 codes
MAX_NESTING = 50  # brackets and CASEs inside one another; people write under 15
MAX_CHAIN = 200  # operations that each take the last one's result; both engines recurse on them
MAX_SELECTS = 200  # in one query; each is a level of an engine's plan
MAX_QUERY_LEVELS = 20  # queries inside queries; past it Spark takes minutes to plan
MAX_COPIED_PARTS = 1000  # what BETWEEN and the like may add, beyond `_FREE_COPIES` of the whole
MAX_MADE_SIZE = 10_000  # characters or elements; an engine makes such a value for thousands of rows at once
_FREE_COPIES = 10  # CASE over a short expression, however many its branches
_REREADS = 20  # of each token, on average; ordinary SQL takes under 3
_STACK_FRAMES = 4000  # sqlglot takes up to 35 for each level of nesting
_TOO_DEEP = f"it is nested too deeply, past the limit of {MAX_NESTING} levels. Split it up"

# They run code, build names at run time, open files, or answer differently each time they are asked.
_FORBIDDEN_FUNCTIONS = {
    *("reflect", "try_reflect", "java_method", "identifier"),
    *("from_avro", "to_avro", "schema_of_avro", "from_protobuf", "to_protobuf"),
    *(
        f"xpath{kind}"
        for kind in ("", "_boolean", "_double", "_float", "_int", "_long", "_number", "_short", "_string")
    ),
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "monotonically_increasing_id"),
    *("spark_partition_id", "input_file_name", "input_file_block_start", "input_file_block_length"),
}
_ARGUMENTS_BEFORE_OPTIONS = {"from_xml": 2, "schema_of_xml": 1, "to_xml": 1}  # an option names a schema's file
_GENERATORS = {"explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer", "stack"}
_GENERATORS |= {"json_tuple", "variant_explode", "variant_explode_outer"}
_SIZED_BY = {"space": 0, "repeat": 1, "array_repeat": 1, "lpad": 1, "rpad": 1, "array_insert": 1, "sequence": 1}
_ARITHMETIC: dict[type[exp.Expr], Callable[[float, float], float]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
}
_NO_OPERATIONS = (exp.Paren, exp.Column, exp.Identifier, exp.Literal, exp.From, exp.Where, exp.Subquery)
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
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
_SPARK = Spark()
_STACK_LOCK = threading.RLock()


class _Tokenizer(Spark.Tokenizer):  # type: ignore[misc]
    COMMANDS: ClassVar[set[TokenType]] = set()  # else all that follows BEGIN SHOW is one token, and is not vetted


class SteadyParser(SparkParser):
    """sqlglot reads `date(x)` as a type and then again as a call, which doubles the work at each level."""

    def _parse_types(self, check_func: bool = False, *args: Any, **kwargs: Any) -> exp.Expr | None:
        is_call = check_func and self._next.token_type in _OPENING
        if is_call or self._curr.token_type == TokenType.IDENTIFIER:  # a quoted type would go to a parser of its own
            return None
        return super()._parse_types(check_func, *args, **kwargs)


class _VettingParser(SteadyParser):
    """Leaves calls under their own names, and gives up where sqlglot keeps going back."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {
        name: build
        for name, build in SparkParser.FUNCTIONS.items()
        if name.lower() not in {*_SIZED_BY, *_GENERATORS, *_ARGUMENTS_BEFORE_OPTIONS}
    }
    _reread = 0

    def _retreat(self, index: int) -> None:
        self._reread += max(self._index - index, 0)
        if self._reread > _REREADS * (len(self._tokens) + MAX_NESTING):
            raise ValueError(f"its nested parts take over the limit of {_REREADS} readings to tell apart. Split it up")
        super()._retreat(index)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """So that the limits hold however deep the caller's own stack is."""
    with _STACK_LOCK:
        before = sys.getrecursionlimit()
        sys.setrecursionlimit(before + _STACK_FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(before)


@lru_cache(maxsize=64)  # one run vets a rule several times
def parse_condition(sql: str) -> exp.Expr:
    """A statement about one row. Callers share the result, and must not change it."""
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
    """A WITH hides a table only where Spark sees it. Anywhere else the name would reach the catalog."""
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
    """Vetted SQL, ready to stand inside a larger query, with its clock stopped at `now`."""
    sql = f"({sql}\n)"  # the line break ends a trailing comment
    tokens, pieces, position = _Tokenizer(_SPARK).tokenize(sql), [], 0
    for index, token in enumerate(tokens):
        if token.start < position or token.token_type == TokenType.HINT:
            continue
        # Comments go, so that Spark reads just what was vetted even if it ends a comment elsewhere.
        gap, last = " " * (token.start > position and token is not tokens[-1]), _end_of_clock(tokens, index)
        if last is None:
            pieces += [gap, _as_vetted(sql, token)]
        else:
            pieces += [gap, f"({literal(_CLOCKS[token.text.lower()](now.astimezone(UTC)))})"]
        position = (last or token).end + 1
    return "".join(pieces)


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
    return token if name.startswith("current_") and token.token_type not in _TEXT_TOKENS else None


def _parse(sql: str) -> exp.Expr:
    if len(sql.removeprefix("SELECT ")) > MAX_CHARACTERS:
        raise ValueError(f"it is over the limit of {MAX_CHARACTERS:,} characters. Keep long lists in a table")
    try:
        tokens = _Tokenizer(_SPARK).tokenize(sql)
        _require_shallow(tokens)
        _vet_words(tokens)
        with room_to_recurse():
            parsed = _VettingParser(dialect=_SPARK).parse(tokens, sql)[0]
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise ValueError(_TOO_DEEP) from None
        near = f" near {error.errors[0]['highlight'][:80]!r}" if error.errors else ""
        raise ValueError(f"it is not valid Spark SQL{near}") from None
    except SqlglotError:
        raise ValueError("it is not valid Spark SQL: look for an unclosed quote") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if parsed is None:
        raise ValueError("it is empty")
    with room_to_recurse():
        _require_proportion(parsed)
    for node in parsed.walk():
        _vet_part(node)
    return parsed


def _require_shallow(tokens: list[Token]) -> None:
    """`case` and `end` may also name columns, so a CASE counts from its first WHEN, and never past its brackets."""
    cases, depth, unopened = [0], 0, [0]
    for token in tokens:
        kind = token.token_type
        if kind in _OPENING:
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
            raise ValueError(_TOO_DEEP)


def _vet_words(tokens: list[Token]) -> None:
    if sum(token.token_type == TokenType.SELECT for token in tokens) > MAX_SELECTS:
        raise ValueError(f"it has over the limit of {MAX_SELECTS} SELECTs. Split it up")
    for token in tokens:
        if token.token_type == TokenType.SEMICOLON:
            raise ValueError("it must be one piece of SQL, with no semicolon")
        if token.token_type not in _TEXT_TOKENS and token.text.lower() in _KEYWORDS_OF_CHANCE:
            raise ValueError(f"{token.text} is not allowed in a check")
    for token, following in pairwise(tokens):
        if following.token_type == TokenType.L_PAREN and token.text.lower() in _FORBIDDEN_FUNCTIONS:
            raise ValueError(f"{token.text}() is not allowed in a check")
        if token.text == "$" and following.token_type == TokenType.L_BRACE:
            raise ValueError("a variable is not allowed in a check. Write its value")


def _query_level(select: exp.Select) -> int:
    return 1 + (_query_level(outer) if (outer := select.parent_select) else 0)


def _vet_part(node: exp.Expr) -> None:
    if isinstance(node, exp.Select) and _query_level(node) > MAX_QUERY_LEVELS:
        raise ValueError(f"its queries nest past the limit of {MAX_QUERY_LEVELS} levels. List them in one WITH")
    if isinstance(node, exp.Placeholder | exp.Parameter | exp.SessionParameter):
        raise ValueError("a variable is not allowed in a check. Write its value")
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        raise ValueError("a catalog's function is not allowed in a check. Use Spark's own, by their plain names")
    # To Spark `(TABLE name)` is a query, and to sqlglot a column with an alias.
    if isinstance(node, exp.Alias | exp.Table) and node.this and node.this.name.lower() == "table" and node.alias:
        raise ValueError("TABLE is not allowed in a check. In a query, write SELECT * FROM")
    if isinstance(node, exp.Anonymous) and len(node.expressions) > _ARGUMENTS_BEFORE_OPTIONS.get(
        node.name.lower(), math.inf
    ):
        raise ValueError(f"{node.name}() with options is not allowed in a check, as one of them reads a file")
    if isinstance(node, exp.Cast | exp.TsOrDsToDate):
        is_time = not isinstance(node, exp.Cast) or node.to.is_type(*exp.DataType.TEMPORAL_TYPES)
        if is_time and node.this.is_string and node.this.name.strip().lower() in _MOVING_TIMES:
            raise ValueError(f"'{node.this.name}' moves during an audit; use current_date or now()")


def _require_proportion(parsed: exp.Expr) -> None:
    """Short SQL can stand for a long chain, a huge plan or a huge value."""
    parts = copied = 0
    waiting = [(parsed, 0, 1, 1.0)]
    while waiting:
        node, chain, copies, size = waiting.pop()
        parts, copied = parts + 1, copied + copies
        if chain > MAX_CHAIN:
            raise ValueError(f"it chains over the limit of {MAX_CHAIN} operations. Group them in brackets")
        if (made := size * _size_made(node)) > MAX_MADE_SIZE:
            raise ValueError(
                f"{node.name}() would pass the limit of {MAX_MADE_SIZE:,} characters or elements. Lower the size"
            )
        size = made if isinstance(node, exp.Anonymous) and node.name.lower() in ("repeat", "array_repeat") else size
        for part in node.iter_expressions():
            is_balanced = isinstance(part, exp.Connector) and type(part) is type(node)  # by both engines
            is_step = not (is_balanced or isinstance(part, _NO_OPERATIONS))
            waiting.append((part, chain + is_step, copies * (_uses(node) if part is node.this else 1), size))
    if copied > _FREE_COPIES * parts + MAX_COPIED_PARTS:
        raise ValueError(
            f"BETWEEN, nullif, CASE and LIKE ANY repeat their subject, and nested like this they pass the limit of "
            f"{MAX_COPIED_PARTS:,} copied parts. Use IN, or CASE WHEN"
        )


def _uses(node: exp.Expr) -> int:
    """How often an engine writes out the node's first part."""
    if isinstance(node, exp.Case):
        return len(node.args["ifs"])
    if isinstance(node, exp.Like | exp.ILike) and isinstance(node.expression, exp.Any | exp.All):
        return max(len(node.expression.this.expressions), 1)
    return 2 if isinstance(node, exp.Between | exp.Nullif) else 1


def _size_made(node: exp.Expr) -> float:
    """As far as the SQL states it. A size that comes from a column counts as one."""
    position = _SIZED_BY.get(node.name.lower()) if isinstance(node, exp.Anonymous) else None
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
