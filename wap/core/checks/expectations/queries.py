"""Expectations that are a query, or that compare the partition with another of the project's tables."""

import re
import string
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from sqlglot import exp

from wap.core.checks.expectations.domain import Domain
from wap.core.checks.metrics import count
from wap.core.checks.model import Aggregate, Check, Example, Examples, Metric, Outcome
from wap.core.checks.scope import UNKNOWN, Scope
from wap.core.checks.whole_checks import as_figure
from wap.core.errors import CheckError
from wap.core.model.words import counted
from wap.core.sql.relations import BATCH
from wap.core.sql.text import quote, quote_all
from wap.core.sql.user_sql import embed, parse_condition, parse_query, query_text, tables_read

_CELLS = 8  # of an unexpected row, in a message
_FILTER = re.compile(r"\s*SELECT\s+\*\s+FROM\s+\{batch\}\s+WHERE\s+(?P<condition>.*)", re.I | re.S)


def unexpected_rows_expectation(on: Domain, unexpected_rows_query: str) -> Check:
    def judge(found: int, examples: Sequence[Example] = ()) -> Outcome:
        message = f"the query finds {counted(found, 'unexpected row')}"
        if rows := "; ".join(", ".join(_cell(on.scope, *cell) for cell in row[:_CELLS]) for row in examples):
            message += f"{':' if len(examples) == found else ', such as'} {rows}"
        return Outcome(found == 0, message, found)

    if (condition := _plain_filter(_unescaped(unexpected_rows_query))) is not None:
        failing, _ = on.scope.condition(condition)
        return replace(on.whole(None, [count(failing)], judge), failing=failing)
    rows = _rows_of(*_query(on, unexpected_rows_query))
    is_secret = _may_select_secrets(on.scope, _unescaped(unexpected_rows_query))
    return _needing_rows(on, [rows] if is_secret else [rows, Examples(rows)], judge)


def _cell(scope: Scope, name: str, value: Any) -> str:
    return f"{name}={as_figure(scope.secrets.masked(pa.field(name, UNKNOWN), value, ()))}"


def _may_select_secrets(scope: Scope, sql: str) -> bool:
    """Tells whether a query reads a sensitive column, which it could then give under any name."""
    query = parse_query(sql)
    hidden = {name.lower() for own in (scope, *map(scope.of_table, tables_read(query))) for name in own.hidden}
    takes_all = any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
    renames = any(alias.columns for alias in query.find_all(exp.TableAlias))
    names = {part.name.lower() for column in query.find_all(exp.Column) for part in column.parts}
    return bool(hidden and (takes_all or renames or hidden & names))


def _plain_filter(query: str) -> str | None:
    """Returns the condition of a query that only filters the batch, as most do, so that it can join the main scan."""
    found = _FILTER.fullmatch(query.rstrip(f";{string.whitespace}"))
    try:
        qualified = found and any(column.table for column in parse_condition(found["condition"]).find_all(exp.Column))
    except ValueError:
        return None
    return found["condition"] if found and not qualified else None


def expect_query_results_to_match_comparison(
    on: Domain, base_query: str, comparison_data_source_name: str, comparison_query: str
) -> Check:
    """Compares two queries. The second reads this project's published tables, whatever the data source is called."""
    (base, base_tables), (other, other_tables) = _query(on, base_query), _query(on, comparison_query)
    shared = f"(SELECT * FROM {base} INTERSECT ALL SELECT * FROM {other})"

    def judge(base_rows: int, other_rows: int, matched: int) -> Outcome:
        rows = max(base_rows, other_rows)
        passed = rows == 0 or matched / rows >= on.mostly
        message = f"the two queries differ in {rows - matched:,} of {counted(rows, 'row')}"
        return Outcome(passed, message, None, rows - matched)

    metrics = [_rows_of(base, base_tables), _rows_of(other, other_tables), _rows_of(shared, base_tables + other_tables)]
    return _needing_rows(on, metrics, judge)


def expect_table_row_count_to_equal_other_table(on: Domain, other_table_name: str) -> Check:
    """Compares with the same partition of the other table, or with all of it if it lacks the partition columns."""
    other = on.scope.published(other_table_name)
    keyed = other is not None and all(on.scope.schema.field(name) in other for name in on.scope.partition_by)

    def judge(own: int, others: int) -> Outcome:
        message = f"the row count is {own:,}, and that of {other_table_name} is {others:,}"
        return Outcome(own == others, message, {"self": own, "other": others})

    other_rows = replace(_rows_of(quote(other_table_name), (other_table_name,)), alone=not keyed)
    return _needing_rows(on, [count(on.where), other_rows], judge)


def _needing_rows(on: Domain, metrics: Sequence[Metric], judge: Callable[..., Outcome]) -> Check:
    """Builds a check that errors on an empty partition. No query runs there, which must not read as a pass."""

    def guarded(rows: int, *values: Any) -> Outcome:
        if not rows:
            raise CheckError("there are no rows to run it on")
        return judge(*values)

    return on.whole(None, [count(), *metrics], guarded)


def _unescaped(template: str) -> str:
    """Undoubles the braces in a query, which is a format string."""
    return template.replace("{{", "{").replace("}}", "}")


def _query(on: Domain, template: str) -> tuple[str, tuple[str, ...]]:
    sql = _unescaped(template)
    try:
        tables = tables_read(parse_query(sql))
    except ValueError as error:
        raise CheckError(f"its query cannot run: {error}") from None
    for table in tables:
        on.scope.published(table)
    # The user's `*` must not reach the columns that wap adds to a batch.
    own = "_wap_rows"
    columns = ", ".join(quote_all(on.scope.schema.names)) or "*"
    query = embed(query_text(sql).replace(BATCH, own), on.scope.now)
    return f"(WITH {own} AS (SELECT {columns} FROM {BATCH}) SELECT * FROM {query})", tables


def _rows_of(source: str, tables: tuple[str, ...]) -> Aggregate:
    return Aggregate("count(*)", source, empty=0, tables=tables, alone=True)
