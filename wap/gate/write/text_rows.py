"""The parts of staging that only rows from text files need."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from wap.adapters.sources.model import Stream
from wap.adapters.staging.sealed import seal
from wap.core.model.columns import ORIGIN, ExpectedColumns, StagedColumn
from wap.core.model.partition import PartitionKey
from wap.core.model.source_notes import AS_SENT, Flaw, Hold, SourceNotes, loses_its_spelling, text_column
from wap.core.sql.casts import Cast
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import is_in, literal, quote
from wap.core.sql.types import find_field, type_name
from wap.gate.state.compare import keys_in
from wap.gate.write.casting import Casting


def optional_columns(rows: Stream, expected: ExpectedColumns) -> list[StagedColumn]:
    """Returns a column of nulls for each key that no JSON record has, if earlier records were seen to leave it out."""
    sent = {expected.name(name) for name in rows.schema.names}
    lacking = [field for field in expected.table if field.name not in sent] if rows.sparse else []
    # A key that the table has never seen may be the missing one under a new name.
    changes = expected.contract.changes
    is_renamed = any(expected.type(name) is None and not (changes and changes.leaves_out(name)) for name in rows.loose)
    optional = [] if is_renamed else [field for field in lacking if expected.is_optional(field.name)]
    types = {field.name: expected.type(field.name) for field in optional}
    return [StagedColumn(name, type_, Cast(f"CAST(NULL AS {type_name(type_)})"), None) for name, type_ in types.items()]


@dataclass(frozen=True)
class LandedText:
    """Rows from files, once they have been read to the end and their types are known."""

    casting: Casting
    rows: Stream
    columns: Sequence[StagedColumn]
    partition_by: Sequence[str]

    def notes(self, expected: ExpectedColumns) -> SourceNotes:
        """Returns what reading the files showed, and stages the text that a suite checks."""
        flaws = sorted(self.rows.flaws(), key=lambda flaw: flaw.message)
        holds = tuple(Hold(flaw.check, flaw.cause, flaw.message, self._partitions(flaw)) for flaw in flaws)
        filled = {each.name.lower() for each in self.columns if not each.sent and each.name not in self.partition_by}
        left_out, nulled = (
            {expected.name(n).lower() for n in names} for names in (self.rows.left_out, self.rows.nulled)
        )
        return SourceNotes(holds, frozenset(left_out | filled), frozenset(nulled), self._keep_texts(expected))

    def _partitions(self, flaw: Flaw) -> frozenset[PartitionKey]:
        if not self.partition_by:
            return frozenset([PartitionKey()])
        named = [column for column in self.columns if column.name in self.partition_by]
        start = f"{flaw.file}, line "
        where = is_in(ORIGIN, list(flaw.lines)) if flaw.lines else f"left({ORIGIN}, {len(start)}) = {literal(start)}"
        values = ", ".join(f"{column.cast.value} AS {quote(column.name)}" for column in named)
        query = Query(f"SELECT DISTINCT {values} FROM {BATCH} WHERE {where}", {BATCH: self.casting.landed})
        schema = pa.schema([(column.name, column.type) for column in named])
        return frozenset(keys_in(self.casting.engine.fetch(query), schema, tuple(self.partition_by)))

    def _keep_texts(self, expected: ExpectedColumns) -> frozenset[str]:
        """Stages the rows a second time with the text that a suite checks, and returns the columns that have it."""
        texts = {}
        for column in self.columns if self.casting.has_rows else ():
            is_checked = column.name.lower() in expected.checked_as_text and loses_its_spelling(column.type)
            if is_checked and column.sent and column.sent.type == pa.string():
                # Only a column whose type was known beforehand has been respelt, and so has a copy.
                copy = find_field(self.rows.schema, text_column(column.name)) or column.sent
                texts[column.name] = quote(copy.name)
        if texts:
            selected = [(pa.field(column.name, column.type), column.cast.value) for column in self.columns]
            selected += [(pa.field(text_column(name), pa.string()), sql) for name, sql in texts.items()]
            selected.append((pa.field(ORIGIN, pa.string()), ORIGIN))
            folder = self.casting.folder / AS_SENT
            schema = self.casting.save(self.casting.landed, selected, folder, self.partition_by)
            seal(folder, schema, self.partition_by, {})
        return frozenset(texts)
