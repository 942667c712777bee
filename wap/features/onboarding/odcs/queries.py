"""Turns a rule's SQL into a query for unexpected rows."""

import re
from contextlib import suppress

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from wap.core.sql.relations import BATCH, RESERVED_PREFIX
from wap.core.sql.text import quote
from wap.core.sql.user_sql import parse_condition, parse_query, tables_read
from wap.features.onboarding.odcs.draft import Draft, Property
from wap.features.onboarding.odcs.fields import Uncarried
from wap.features.onboarding.odcs.operators import Limits

_PLACEHOLDER = re.compile(r"\$?\{(?:(?P<object>object|table|model)|property|column|field)\}")
_PROPERTY = "_wap_property"
_COUNT = re.compile(rf"SELECT\s+COUNT\((?:\*|1)\)\s+FROM\s+{BATCH}\s+WHERE\s+(.*)", re.IGNORECASE | re.DOTALL)


def with_batch(query: str) -> str:
    """Turns SQL that calls the partition `BATCH` into the format string that a suite saves."""
    tokens = sqlglot.tokenize(query, read="spark")
    if "{batch}" in query or any(BATCH in token.text and token.text != BATCH for token in tokens):
        raise Uncarried("a name or a value in it would be taken for the batch")
    return query.replace("{", "{{").replace("}", "}}").replace(BATCH, "{batch}")


def unexpected_rows_query(draft: Draft, subject: Property | None, stated: str, limits: Limits) -> str:
    query = _filled_in(stated.strip().rstrip("; \n"), subject)
    try:
        parsed = parse_query(query)
    except ValueError as error:
        raise Uncarried(f"its query cannot run: {error}") from None
    read = tables_read(parsed)
    if others := [table for table in read if table.lower() not in map(str.lower, draft.names)]:
        raise Uncarried(f"it reads {others[0]}, and one partition cannot stand for this table beside another")
    if len(parsed.selects) != 1 or parsed.is_star or not parsed.find(exp.Table):
        raise Uncarried("its query must select one value from the table")
    physical = {column.names[0].lower() for column in draft.columns}
    logical = {str(column.part.get("name")).lower() for column in draft.columns}
    if renamed := sorted({column.name.lower() for column in parsed.find_all(exp.Column)} & logical - physical):
        raise Uncarried(f"it reads {renamed[0]}, but the column has its physicalName")
    if limits.allow_none(percent=False) and (counted := _COUNT.fullmatch(query)):
        with suppress(ValueError):  # more than a condition follows the WHERE
            parse_condition(counted[1])
            return f"SELECT * FROM {BATCH} WHERE {counted[1]}"  # so that `wap rows` can show them
    aliases = ", ".join(f"{quote(name)} AS (SELECT * FROM {BATCH})" for name in {t.lower(): t for t in read}.values())
    failing = f"SELECT 1 FROM (SELECT ({query}\n) AS value) WHERE NOT coalesce({limits.sql('value')}, FALSE)"
    return f"WITH {aliases} {failing}" if read else failing


def _filled_in(stated: str, subject: Property | None) -> str:
    query = _PLACEHOLDER.sub(lambda found: BATCH if found["object"] else _PROPERTY, stated)
    try:
        tokens = sqlglot.tokenize(query, read="spark")
    except SqlglotError:
        raise Uncarried("its query is not valid Spark SQL: look for an unclosed quote") from None
    if any(query[token.start] == '"' for token in tokens):
        raise Uncarried("double quotes mark a name in most databases, but text in Spark SQL. Use ` or '")
    placed = [token for token in tokens if token.token_type == TokenType.VAR and token.text in (BATCH, _PROPERTY)]
    if len(placed) != query.count(RESERVED_PREFIX):
        raise Uncarried("a placeholder stands inside quotes, a comment or a longer name")
    if subject is None and _PROPERTY in query:
        raise Uncarried("it uses {property}, but belongs to no property")
    return query.replace(_PROPERTY, subject.sql) if subject else query
