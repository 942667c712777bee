"""Terms, which are pieces of DuckDB's SQL that know their Spark type, and the means to write them."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.errors import Unlisted
from wap.adapters.engines.embedded.types import BIGINT, INT, STRING, VOID, duckdb_type
from wap.core.errors import QueryError
from wap.core.sql.types import a_type

_WORTH_NAMING = 300  # characters; shorter SQL is repeated, which DuckDB optimises better


@dataclass(frozen=True)
class Term:
    """An expression in DuckDB's SQL, with its Spark type.

    `sql` needs no brackets around it. In it, a cast that cannot fail is written `::`, and any other as CAST.
    """

    sql: str
    type: pa.DataType
    constant: str | None = None  # a literal's own text
    number: str | None = None  # the SQL of the bigint that a text only spells, which spares parsing it back


Function = Callable[..., Term]
NULL = Term("NULL", VOID)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    """Quotes a value as a string in DuckDB's SQL."""
    quoted = "'" + value.replace("'", "''") + "'"
    return "concat(" + quoted.replace("\0", "', chr(0), '") + ")" if "\0" in value else quoted


def string(value: str) -> Term:
    return Term(f"{text(value)}::VARCHAR", STRING, value)


def integer(value: int) -> Term:
    type_ = INT if -(2**31) <= value < 2**31 else BIGINT
    return Term(f"({value})::{duckdb_type(type_)}", type_, str(value))


def constant_text(term: Term) -> str:
    if term.constant is None or term.type != STRING:
        raise Unlisted("where it needs text in quotes")
    return term.constant


def constant_integer(term: Term) -> int:
    if term.constant is None or not kinds.is_integer(term.type):
        raise Unlisted("where it needs a plain whole number")
    return int(term.constant)


def require(term: Term, test: Callable[[pa.DataType], bool], kind: str) -> Term:
    """Returns the term if its type passes the test or is not known. `kind` words that type for the error."""
    if term.type != VOID and not test(term.type):
        raise QueryError(f"{a_type(term.type)} stands where {kind} must")
    return term


def once(body: Callable[..., str], *arguments: str) -> str:
    """Returns `body(*arguments)`, naming long arguments so that nested calls do not grow exponentially."""
    return named(body, *arguments) if max(map(len, arguments)) > _WORTH_NAMING else f"({body(*arguments)})"


def named(body: Callable[..., str], *arguments: str) -> str:
    """Returns `body(*arguments)` as a lambda, so that each argument is written only once."""
    names = [f"_wap_{position}" for position in range(len(arguments))]
    return f"invoke(lambda {', '.join(names)}: {body(*names)}, {', '.join(arguments)})"
