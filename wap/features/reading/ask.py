"""Runs a query on signalled rows, and alerts on the quality of the columns and rows that it touches."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa
from sqlglot import exp

from wap.core.errors import QueryError, Unsupported, UsageError, did_you_mean
from wap.core.model.report import HIDDEN
from wap.core.model.words import counted
from wap.core.privacy.forms import Personal
from wap.core.sql.parser import parse
from wap.core.sql.relations import BATCH, RESERVED_PREFIX, Query
from wap.core.sql.text import literal, quote
from wap.core.sql.types import is_number, type_name
from wap.core.sql.user_sql import embed, parse_query, query_text, room_to_recurse, tables_read
from wap.features.reading.coverage import Coverage
from wap.features.reading.quality import bias, masking
from wap.features.reading.quality.answer import Answer, Measure
from wap.features.reading.quality.dimensions import Dimension
from wap.features.reading.quality.doubts import Doubt, missing
from wap.features.reading.quality.flattening import Untraceable, branches, flattened
from wap.features.reading.quality.questions import Standard
from wap.features.reading.quality.tracing import Trace, untraced
from wap.features.reading.tallies import DOUBTFUL, DoubtCounter, Tables, Tally, flagged
from wap.gate.arguments import require_count
from wap.gate.context import TableContext

log = logging.getLogger(__name__)
MAX_ROWS = 1_000_000  # they come into this process
_BIASED_ALERTS = 10  # the worst; each takes the query up to three more times


def ask(ctx: TableContext, sql: str, standard: Standard, limit: int | None, *, reveal: bool) -> Answer:
    require_count("--limit", limit, MAX_ROWS)
    now, parsed = datetime.now(UTC), _parsed(ctx.name, sql)
    tables = Tables(ctx, now)
    schemas = {name.lower(): tables[name].snapshot.schema for name in tables_read(parsed)}
    hidden = {name: frozenset(() if reveal else tables.scope(name).hidden) for name in schemas}
    personal = {kind for name in schemas if not reveal for kind in tables.scope(name).secrets.kinds}
    runner = _QueryRunner(tables, embed(query_text(sql), now), hidden, limit or MAX_ROWS, personal, standard)
    with room_to_recurse():
        try:
            trace = Trace(flattened(runner.sql, schemas))
            stages, notes = trace.stages, []
        except (Untraceable, ValueError, IndexError):  # the last two for a union of unequal widths
            trace, stages = None, untraced(parsed, schemas)
            notes = ["The query could not be followed, so all rows of its tables were measured, and no bias."]
        if trace:
            runner = replace(runner, hidden={name: _to_mask(trace, name, tables, hidden[name]) for name in schemas})
        _require_no_sensitive_use(trace, parsed, runner.hidden)
        _require_known_columns(standard, schemas)
        rows = runner.answer()
        if len(rows) > MAX_ROWS:
            raise UsageError(f"The answer has over {MAX_ROWS:,} rows, which is the limit. Sum them up, or use read.")
        rows = rows.rename_columns(_column_names(rows, runner.sql, trace))
        rows, truncated = rows.slice(0, runner.limit), len(rows) > runner.limit
        log.info("Measuring the quality of the rows")
        scans = [scan for stage in stages for scan in stage.scans]
        ranges = {
            name: Coverage(tables[name], [s for s in scans if s.table == name], now, tables.relations(schemas))
            for name in schemas
        }
        tallies = DoubtCounter(tables, {name: each.read for name, each in ranges.items()}, standard, notes).tallies(
            stages
        )
        measures = [measure for each in ranges.values() for measure in each.measures(standard)]
        measures += runner.measures(tallies, trace, rows, ranges)
    notes += [*(note for each in ranges.values() for note in each.notes), *_unanswered(standard, measures)]
    if trace and bias.figures(trace) and any(each.alerts and each.column and not each.bias for each in measures):
        notes.append("Some alerts have no bias: the answer's rows could not be told apart, or there were over ten.")
    partitions = [partition for each in ranges.values() for partition in each.exceptions()]
    return Answer(rows, truncated, measures, partitions, [*dict.fromkeys(notes)])


@dataclass(frozen=True)
class _QueryRunner:
    """Runs one query over masked views of its tables, and again without doubtful rows to measure their bias."""

    tables: Tables
    sql: str
    hidden: Mapping[str, frozenset[str]]  # for each table that it reads
    limit: int
    personal: Collection[Personal]  # the kinds of value that those tables' sensitive columns have
    standard: Standard

    def answer(self) -> pa.Table:
        log.info("Running the query")
        try:
            return self._run()
        except Unsupported as error:
            raise Unsupported(str(error).replace("the check", "the query")) from None
        except QueryError as error:
            reason = str(error).rstrip(".")
            for kind in self.personal:
                reason = re.sub(kind.pattern, HIDDEN, reason)
            raise UsageError(f"The query failed: {reason}.") from None

    def measures(
        self, tallies: Sequence[Tally], trace: Trace | None, answer: pa.Table, ranges: Mapping[str, Coverage]
    ) -> Iterator[Measure]:
        places, biased = bias.figures(trace) if trace else [], 0
        for tally in sorted(tallies, key=lambda tally: tally.share):
            doubt, table = tally.doubt, self.tables[tally.table].ctx.name
            wanted = self.standard.wanted(doubt.dimension, table, doubt.column) or 0
            message = f"{doubt.complaint} in {tally.doubtful:,} of {counted(tally.rows, 'row')}"
            evidence = {"rows": tally.rows, "doubtful": tally.doubtful}
            measure = Measure(doubt.dimension, table, doubt.column, tally.share, wanted, message, (), evidence)
            if measure.alerts and trace and places and (biased := biased + 1) <= _BIASED_ALERTS:
                log.info("Measuring the bias from the %s of %s", doubt.dimension, doubt.column or table)
                measure = replace(measure, bias=self._shifts(tally, trace, answer, places, ranges[tally.table]))
            yield measure

    def _shifts(
        self, tally: Tally, trace: Trace, answer: pa.Table, places: Sequence[int], coverage: Coverage
    ) -> list[bias.Shift]:
        table, doubt, scope = tally.table, tally.doubt, self.tables.scope(tally.table)
        bounds, fillings = [], []
        if doubt.dimension is Dimension.COMPLETENESS and doubt.column and doubt.column not in self.hidden[table]:
            column = scope.column(doubt.column)
            if is_number(column.type) and (bounds := bias.bounded(trace, table, column.name.lower())):
                sql = f"SELECT min({column.sql}), max({column.sql}) FROM {BATCH} WHERE NOT ({missing(column)})"
                seen = self.tables.ctx.engine.fetch(Query(sql, {BATCH: self.tables[table].relation(coverage.read)}))
                ends = [literal(end[0].as_py()) for end in seen.columns if end[0].is_valid]
                fillings = [f"CAST({end} AS {type_name(column.type)})" for end in ends]
        try:
            without, *filled = (self._run((table, doubt, filling)) for filling in (None, *fillings))
        except QueryError:  # such as a division by a count that is now zero
            return []
        return bias.shifts(answer, places, without, filled, bounds)

    def _run(self, change: tuple[str, Doubt, str | None] | None = None) -> pa.Table:
        """Runs the query. `change` leaves a table's doubtful rows out or, with a value, fills them with that."""
        views, names = {}, {*self.hidden, *(change[1].tables if change else ())}
        for table, hidden in self.hidden.items():
            columns, rows = self.tables[table].snapshot.schema.names, quote(table)
            values = {
                n: f"IF({quote(n)} IS NULL, NULL, {literal(HIDDEN)})" if n in hidden else quote(n) for n in columns
            }
            if change and change[0] == table:
                _, doubt, filling = change
                rows = f"({flagged(table, columns, {DOUBTFUL: doubt})}){'' if filling else f' WHERE NOT {DOUBTFUL}'}"
                if filling and doubt.column:
                    values[doubt.column] = f"IF({DOUBTFUL}, {filling}, {quote(doubt.column)})"
            views[table] = f"SELECT {', '.join(f'{sql} AS {quote(n)}' for n, sql in values.items())} FROM {rows}"
        most = MAX_ROWS if change else self.limit  # the groups that are shown may come in any order
        # In two steps, so that no table's doubts are tested against another's masks.
        definitions = [f"_wap_view_{n} AS ({sql})" for n, sql in enumerate(views.values())]
        definitions += [f"{quote(table)} AS (SELECT * FROM _wap_view_{n})" for n, table in enumerate(views)]
        sql = f"SELECT * FROM (WITH {', '.join(definitions)} SELECT * FROM {self.sql}) LIMIT {most + 1}"
        answer = self.tables.ctx.engine.fetch(Query(sql, self.tables.relations(names)))
        return masking.without_personal(answer, self.personal)


def _parsed(table: str, sql: str) -> exp.Query:
    try:
        parsed = parse_query(sql)
    except ValueError as error:
        why = str(error).replace("in a check", "here").replace("{batch} and ", "")
        raise UsageError(f"The query cannot be run: {why}.") from None
    # wap's own names would reach past the masks.
    if any(each.name.lower().startswith(RESERVED_PREFIX) for each in parsed.find_all(exp.Identifier)):
        raise UsageError(f"The query has a name that starts with {RESERVED_PREFIX}, or {{batch}}. Write FROM {table}.")
    if table.lower() not in map(str.lower, tables_read(parsed)):
        raise UsageError(f"The query does not read {table}. Write it as: SELECT ... FROM {quote(table)}")
    return parsed


def _to_mask(trace: Trace, table: str, tables: Tables, hidden: Collection[str]) -> frozenset[str]:
    """Returns the hidden columns, less each struct of which the query reads only fields that are not sensitive."""
    scope = tables.scope(table)
    parts = {name: scope.hidden_parts(scope.schema.field(name)) for name in hidden}
    return frozenset(name for name in hidden if not masking.reads_only_open_fields(trace, table, name, parts[name]))


def _require_no_sensitive_use(trace: Trace | None, parsed: exp.Query, hidden: Mapping[str, frozenset[str]]) -> None:
    lowered = {table: {name.lower() for name in names} for table, names in hidden.items()}
    secret = {name for names in lowered.values() for name in names}
    named = (each.name for each in parsed.find_all(exp.Identifier) if each.name.lower() in secret)
    for name in masking.depends_on(trace, lowered) if trace else named:
        raise UsageError(
            f"{name} is sensitive, so a query can only list it, count it or test it for null. To use its values, "
            "run wap ask with --reveal."
        )


def _require_known_columns(standard: Standard, schemas: Mapping[str, pa.Schema]) -> None:
    known = [form.lower() for table, each in schemas.items() for n in each.names for form in (n, f"{table}.{n}")]
    for name in (each.column for each in standard.questions if each.column and each.column.lower() not in known):
        raise UsageError(f"A question is about {name}, which the query's tables lack.{did_you_mean(name, known)}")


def _unanswered(standard: Standard, measures: Sequence[Measure]) -> Iterator[str]:
    for question in standard.questions:
        alone = Standard([question], frozenset())
        if all(alone.wanted(each.dimension, each.table, each.column) is None for each in measures):
            why = "the query touches no such rows, or no check of the contract speaks to it"
            if question.dimension is Dimension.TIMELINESS:
                why = 'the range has ended, or the contract has no schedule. Ask for "currency under 6h", say'
            yield f"The {question.dimension}{f' of {question.column}' if question.column else ''} is unknown: {why}."


def _column_names(rows: pa.Table, sql: str, trace: Trace | None) -> list[str]:
    """Returns the answer's column names, the same on both engines, which differ on an expression with no name."""
    stated = next(branches(parse(sql).unnest())).selects if trace else []
    traced = trace.query.named_selects if trace else []
    names, uses = [], Counter[str]()
    for position, name in enumerate(rows.column_names):
        if len(stated) == rows.num_columns and not stated[position].is_star:
            own = stated[position]
            is_named = isinstance(own, exp.Alias | exp.Column)
            name = own.alias_or_name if is_named else own.sql("spark", normalize_functions="lower")
        elif name.startswith(RESERVED_PREFIX) and len(traced) == rows.num_columns:
            name = traced[position]
        while uses[name]:
            uses[name] += 1
            name = f"{name}_{uses[name]}"
        uses[name] += 1
        names.append(name)
    return names
