"""Parses Spark SQL and leaves each function call as it was written.

sqlglot's own Spark parser rewrites calls into forms that suit all dialects, which drops arguments and adds casts.
"""

from itertools import pairwise
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects import Spark
from sqlglot.errors import SqlglotError
from sqlglot.parsers.spark import SparkParser

from wap.core.errors import QueryError
from wap.core.sql.user_sql import SinglePassParser

_SPARK = Spark()
_OWN_SYNTAX = ("TRY_CAST", "EXTRACT", "POSITION", "SUBSTR", "SUBSTRING", "TRIM")


class _CallsAsWritten(SinglePassParser):
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        "CAST": lambda self: self._parse_cast(strict=True),
        **{name: SparkParser.FUNCTION_PARSERS[name] for name in _OWN_SYNTAX},
    }
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: SparkParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
    }


def parse(sql: str) -> exp.Expr:
    try:
        tokens = _SPARK.tokenize(sql)
        for before, token in pairwise(tokens):
            # sqlglot takes 'it''s' for two literals side by side.
            if before.token_type == token.token_type == TokenType.STRING and sql[before.end + 1] == sql[before.end]:
                token.text = sql[before.end] + token.text
        statements = _CallsAsWritten(dialect=_SPARK).parse(tokens, sql)
    except SqlglotError as error:
        raise QueryError(str(error).splitlines()[0]) from None
    if len(statements) != 1 or statements[0] is None:
        raise QueryError("it must be one statement")
    return statements[0]
