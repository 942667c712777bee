"""Turns a source that is a SQL query or a table's name into rows. A project's table gives only its signalled rows."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from wap.adapters.sources.model import QueryResult
from wap.core.contract.documents import read_text
from wap.core.contract.model import catalog_name
from wap.core.errors import QueryError, Unsupported, UsageError, did_you_mean
from wap.core.location import is_uri
from wap.core.model.batch import digest
from wap.core.model.partition import Selection, parse_value
from wap.core.model.reading import Reading
from wap.core.sql.parser import parse
from wap.core.sql.relations import RESERVED_PREFIX, Query, TableVersion
from wap.core.sql.text import all_of, any_of, is_in, quote
from wap.core.sql.user_sql import embed, parse_query, room_to_recurse, tables_read, tokens_of
from wap.features.reading.read import readable
from wap.gate.context import TableContext
from wap.gate.write.readings import reading_of

SQL, TABLE = "sql:", "table:"
Named = Mapping[str, object] | None


def is_query(source: object) -> bool:
    """Tells whether a source is `sql:…` or `table:…`, and no file of that name."""
    return isinstance(source, str) and source.startswith((SQL, TABLE)) and not os.path.exists(source)  # noqa: PTH110


def _is_query_file(source: object) -> bool:
    is_local = isinstance(source, str | os.PathLike) and not is_uri(os.fspath(source))
    return is_local and str(source).lower().endswith(".sql")


@contextmanager
def as_rows(ctx: TableContext, data: Any, partition: Named = None) -> Iterator[Any]:
    """Yields the rows of a query or of a named table, in the partitions named. Other sources pass as they are."""
    listed = data if isinstance(data, list | tuple) else [data]
    if not any(is_query(each) or _is_query_file(each) for each in listed):
        yield data
        return
    if len(listed) > 1:
        raise UsageError("A query or a table must be the only source. Join them in one query, with UNION ALL.")
    wanted = Selection.of(partition, ctx.contract.partition_by) if partition else Selection({})
    source = _stated(ctx, listed[0])
    try:
        with ExitStack() as stack:
            yield source.result(ctx, wanted, stack)
    except QueryError as error:
        is_private = error.on_values and any(ctx.other(name).contract.sensitive for name in source.tables.values())
        reason = "a value did not suit it, and may be sensitive" if is_private else str(error).rstrip(".")
        raise UsageError(f"wap cannot read {source.description}: {reason}. Nothing was staged.") from None
    except Unsupported as error:
        raise Unsupported(str(error).replace("Rewrite the check", "Rewrite the query")) from None


@dataclass(frozen=True)
class _Stated:
    description: str
    sql: str  # in brackets
    tables: Mapping[str, str]  # the project's, by the name that the query has for each
    others: Sequence[str] = ()  # what only Spark's catalog can know
    code: str | None = None
    whole: str | None = None  # the catalog's table that it reads as it is

    def result(self, ctx: TableContext, wanted: Selection, stack: ExitStack) -> QueryResult:
        if self.others and ctx.engine.spark is None:
            advice = did_you_mean(self.others[0], ctx.layout.table_names())
            raise Unsupported(
                f"{self.others[0]} is not a table of this project.{advice} "
                "Only Spark knows a catalog's tables: use --engine spark."
            )
        relations, readings, content = dict[str, TableVersion](), list[Reading](), None
        for written, name in self.tables.items():
            snapshot, signals = readable(ctx.other(name), None)
            keys = [signal.key for signal in signals]
            relations[written] = snapshot.relation(None if snapshot.has_only(keys) else keys)
            readings.append(reading_of(name, snapshot.version, keys, named=False))
        if spark := ctx.engine.spark:
            from wap.adapters.sources import spark_query

            if self.whole:
                rows, content = spark_query.catalog_table(spark, self.whole)
            else:  # wap's own session is in UTC and ANSI mode, but only the caller's has their views and schema
                frames = spark_query.frames_over(spark.outer if self.others else spark.own, relations)
                rows = stack.enter_context(frames)(f"SELECT * FROM {self.sql}")
            names = rows.columns
            if condition := _among(wanted, names, lambda columns: spark_query.types_of(rows, columns)):
                rows = rows.where(condition)
        else:
            empty = ctx.engine.fetch(Query(f"SELECT * FROM {self.sql} LIMIT 0", relations))
            names = empty.column_names
            if any(
                name == f"{RESERVED_PREFIX}{n}th" for n, name in enumerate(names)
            ):  # the engine's name for a repeated column
                raise QueryError("two of its columns have the same name. Leave one out, or rename it with AS")
            condition = _among(wanted, names, lambda _: empty.schema) or "TRUE"
            rows = ctx.engine.fetch(Query(f"SELECT * FROM {self.sql} WHERE {condition}", relations))
        self._require_hidden(ctx, names)
        return QueryResult(rows, self.description, content, self.code, readings)

    def _require_hidden(self, ctx: TableContext, columns: Sequence[str]) -> None:
        """Refuses to carry a sensitive column into a table whose reports would show it."""
        if ctx.name not in ctx.layout.table_names():  # its contract is being drafted
            return
        for table, column in ((table, column) for table in self.tables.values() for column in columns):
            if ctx.other(table).contract.is_sensitive(column) and not ctx.contract.is_sensitive(column):
                raise UsageError(
                    f"{column} is sensitive in {table}, but not in {ctx.name}, whose reports would show it. "
                    "List it under sensitive there too, or leave it out of the query."
                )


def _stated(ctx: TableContext, source: Any) -> _Stated:
    if not is_query(source):
        path = Path(source)
        return _query(ctx, read_text(path), str(path), path.name[:100])
    if source.startswith(SQL):
        return _query(ctx, source.removeprefix(SQL), "the query", "query")
    name = source.removeprefix(TABLE).strip()
    if own := _own_table(ctx, name):
        return _Stated(f"the table {own}", f"(SELECT * FROM {quote(own)})", {own: own})
    try:
        catalog_name(name.replace("${", "{"))
    except ValueError as error:
        raise UsageError(f"{source} names no table: {error}.") from None
    return _Stated(f"the table {name}", "", {}, [name], whole=name)


def _own_table(ctx: TableContext, name: str) -> str | None:
    """Returns the project's table that has this name, in the project or in its catalog."""
    if own := [each for each in ctx.layout.table_names() if each.lower() == name.lower()]:
        return name if name in own else own[0]
    listed = Path(name.lower().replace("`", ""))
    return next((each for each, place in ctx.layout.table_places().items() if place == listed), None)


def _query(ctx: TableContext, text: str, description: str, label: str) -> _Stated:
    known = {name.lower(): name for name in ctx.layout.table_names()}
    try:
        sql = _statement(text)
        with room_to_recurse():
            parsed = parse(sql)
        if not isinstance(parsed, exp.Query) or parsed.find(exp.DML, exp.DDL, exp.Into):
            raise ValueError("it must be one SELECT")
        for unnamed in (each for each in parsed.selects if not isinstance(each, exp.Alias | exp.Column | exp.Star)):
            if not isinstance(unnamed, exp.Dot | exp.Aliases):
                raise ValueError(f"column {parsed.selects.index(unnamed) + 1} has no name. Give it one with AS")
        sources, read = list(parsed.find_all(exp.Table)), {name.lower() for name in tables_read(parsed)}
        plain = {each.name.lower() for each in sources if each.name and not each.db} & read
        functions = [each.this.sql("spark") for each in sources if not (each.name or each.db)]
        others = [exp.table_name(each) for each in sources if each.db] + functions + sorted(plain - known.keys())
        if not (plain or others or ctx.engine.spark):
            raise ValueError("it reads none of the project's tables")
        if plain and not others:
            parse_query(sql)
    except (ValueError, QueryError, RecursionError) as error:
        why = str(error).replace("in a check", "here").replace("{batch} and ", "").rstrip(".")
        raise UsageError(f"wap cannot run {description}: {why}. Mend it, or send a DataFrame.") from None
    tables = {name: known[name] for name in sorted(plain & known.keys())}
    embedded = f"({sql}\n)" if others else embed(sql, datetime.now(UTC))
    return _Stated(description, embedded, tables, others, f"{label}@{digest(sql)[:8]}")


def _statement(text: str) -> str:
    """Returns a query without its closing semicolon, and any comment after that."""
    try:
        tokens = tokens_of(text)
    except SqlglotError:
        raise ValueError("it is not valid Spark SQL: look for an unclosed quote") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    return text.strip()


def _among(wanted: Selection, names: Sequence[str], types_of: Callable[[list[str]], pa.Schema]) -> str | None:
    """Returns the condition for the rows of these partitions. A column that the rows lack takes the declared value."""
    lowered = {name.lower() for name in names}
    present = Selection({name: texts for name, texts in wanted.allowed.items() if name.lower() in lowered})
    if not present.allowed:
        return None
    schema, conditions = types_of(list(present.allowed)), []
    for name, texts in present.typed(schema).allowed.items():
        values = [parse_value(text, schema.field(name).type) for text in texts if text is not None]
        conditions.append(any_of([is_in(quote(name), values), *[f"{quote(name)} IS NULL"] * (None in texts)]))
    return all_of(conditions)
