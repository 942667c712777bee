"""Applies a change feed: puts each key's changes in order with what the table has and remembers of that key."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from wap.adapters.engines import Engine
from wap.adapters.staging.sealed import seal
from wap.adapters.storage.parquet import data_files
from wap.core.contract.changes import VALID_FROM, VALID_TO, Changes
from wap.core.location import Location
from wap.core.model.batch import StagedRows
from wap.core.model.feed import is_from_delta, order_fields
from wap.core.model.partition import PartitionKey
from wap.core.sql.evolution import can_take
from wap.core.sql.relations import Files, Query, Stacked, Table
from wap.core.sql.text import all_of, any_of, literal, quote, quote_all
from wap.core.sql.types import find_field, type_name
from wap.gate.audit.merge.files import PRESENT, SENT, on_same
from wap.gate.audit.merge.rows import listed
from wap.gate.state.compare import comparable, keys_in
from wap.gate.state.remembered import DELETED, Remembered, position_column

_ENTRIES, _MARKS = "_wap_entries", "_wap_marks"
_SOURCE, _PLACE, _TIES, _ENDS = "_wap_source", "_wap_place", "_wap_ties", "_wap_ends"
# Where an entry comes from. Of two that are alike, the first counts, so a change that is sent again changes nothing.
_ROW, _MARK, _ENDED, _CHANGE = range(4)
_LAYER_GROWTH = 2  # a new layer takes in those that are not this many times larger, which keeps them few


@dataclass(frozen=True)
class Tally:
    """What a feed does in one partition."""

    rows: int = 0  # changes that are no deletes
    deletes: int = 0
    unplaced: int = 0  # changes with a null in the key or the position
    marks: int = 0  # changes that must be remembered
    deleted: int = 0  # keys that had their row here, and end up with none
    rivals: int = 0  # changes that differ from another of the same key and position


@dataclass(frozen=True)
class Feed:
    """A batch of changes, as *entries*: its changes, and the table's rows and remembered marks of the same keys."""

    engine: Engine
    changes: Changes
    sent: StagedRows
    is_delete: str  # vetted SQL
    schema: pa.Schema  # of the table afterwards
    key: Sequence[str]
    matched: Sequence[str]  # the key and, if each partition has keys of its own, the partition columns
    present: Table | None
    remembered: Remembered
    folder: Location  # temporary

    def rows(self) -> Query:
        """Returns all the rows that the batch's keys have afterwards."""
        tables, is_row = {_ENTRIES: self._entries}, f"NOT {DELETED} AND {_SOURCE} <> {_MARK}"
        if not self.changes.history:
            return Query(f"SELECT {listed(self.schema.names)} FROM {self._first} AS _wap_a WHERE {is_row}", tables)
        window = f"OVER (PARTITION BY {', '.join(quote_all(self.matched))} ORDER BY {', '.join(self._at)})"
        ends = [f"_wap_until_{number}" for number in range(len(self._at))]
        following = ", ".join(f"lead({at}) {window} AS {end}" for at, end in zip(self._at, ends, strict=True))
        validity = {VALID_FROM: self._position(self._at), VALID_TO: self._position(ends)}
        values = ", ".join(f"{validity.get(name.lower(), quote(name))} AS {quote(name)}" for name in self.schema.names)
        return Query(f"SELECT {values} FROM (SELECT *, {following} FROM {self._first}) WHERE {is_row}", tables)

    @cached_property
    def tallies(self) -> Mapping[PartitionKey, Tally]:
        is_sent, keys = f"{_SOURCE} = {_CHANGE}", quote_all(self.sent.partition_by)
        has_null = any_of(f"{name} IS NULL" for name in (*quote_all(self.key), *self._at))
        counted = (
            f"{is_sent} AND NOT {DELETED}",
            f"{is_sent} AND {DELETED}",
            f"{is_sent} AND ({has_null})",
            self._is_new_mark,
            f"{_SOURCE} = {_ROW} AND {_ENDS}" + f" AND {VALID_TO} IS NULL" * self.changes.history,
            f"{is_sent} AND {_TIES} > 1",
        )
        found = self._by_partition([f"count_if({condition})" for condition in counted], _ENTRIES, keys)
        rivals = self._rivals() if any(counts[-1] for counts in found.values()) else {}
        return {key: Tally(*counts[:-1], *rivals.get(key, ())) for key, counts in found.items()}

    def outdated(self, doubtful: Sequence[Files]) -> dict[PartitionKey, int]:
        """Counts the changes that would be applied, though a doubtful mark of their key is later."""
        flag = f"{DELETED}, TRUE AS _wap_new FROM {self._first} WHERE {_SOURCE} = {_CHANGE}"
        both = f"SELECT {self._marked}, {flag} UNION ALL SELECT {self._marked}, {DELETED}, FALSE FROM {_MARKS}"
        window = f"OVER (PARTITION BY {', '.join(quote_all(self.matched))} ORDER BY {self._latest}, _wap_new DESC)"
        rows = f"(SELECT *, count_if(NOT _wap_new) {window} AS _wap_later FROM ({both}))"
        tables = {_MARKS: Stacked(tuple(doubtful), self._mark_schema)}
        found = self._by_partition(["count_if(_wap_new AND _wap_later > 0)"], rows, self._partition, tables)
        return {key: count for key, (count,) in found.items() if count}

    def remember(self, folder: Location, batch: str) -> dict[PartitionKey, list[str]]:
        """Writes the new marks as a layer, with the small layers beneath. Returns the layers of each of its keys."""
        remembered, kept, taken = self.remembered, {}, defaultdict(list)
        for key, size in ((key, tally.marks) for key, tally in self.tallies.items() if tally.marks):
            kept[key] = names = list(remembered.layers.get(key, ()))
            while names and remembered.is_sure(names[-1]) and (under := remembered.open(names[-1])):
                if under.rows(key) > _LAYER_GROWTH * size:
                    break
                size += under.rows(key)
                taken[key].append(names.pop())
        if not kept:
            return {}
        columns, tables = f"{self._marked}, {DELETED}", dict[str, Table]({_ENTRIES: self._entries})
        sql = f"SELECT {columns} FROM {_ENTRIES} WHERE {self._is_new_mark}"
        if files := remembered.files(taken):
            tables[_MARKS] = Stacked(tuple(files), self._mark_schema)
            sql = f"{sql} UNION ALL SELECT {columns} FROM {_MARKS}"
            if not self.changes.history:
                sql = f"SELECT {columns} FROM {self._only_latest(f'({sql})', [*self.key, *self.sent.partition_by])}"
        self.engine.save(Query(sql, tables), self._mark_schema, folder, self.sent.partition_by)
        seal(folder, self._mark_schema, self.sent.partition_by, {"batch": batch})
        return {key: [*names, folder.name] for key, names in kept.items()}

    @cached_property
    def _entries(self) -> Files:
        """Saves the entries, each with its place among those that compete with it, and its key's fate."""
        of_key = ", ".join(quote_all(self.matched))
        at_position, latest = f"{of_key}, {', '.join(self._at)}", f"ORDER BY {self._latest}, {_SOURCE}"
        place = f"OVER (PARTITION BY {at_position if self.changes.history else of_key} {latest})"
        ranks = (
            f"row_number() {place} AS {_PLACE}, count(*) OVER (PARTITION BY {at_position}) AS {_TIES}, "
            f"row_number() OVER (PARTITION BY {of_key} {latest}) = 1 AND {DELETED} AS {_ENDS}"
        )
        own = [*self.schema, *self._positions, pa.field(DELETED, pa.bool_()), pa.field(_SOURCE, pa.int32())]
        ranked = [*own, pa.field(_PLACE, pa.int64()), pa.field(_TIES, pa.int64())]
        parts, tables = self._parts()
        inner = f"SELECT *, {ranks} FROM ({' UNION ALL '.join(parts)})"
        ends = f"bool_or({_ENDS}) OVER (PARTITION BY {of_key}) AS {_ENDS}"
        sql = f"SELECT {', '.join(quote_all(field.name for field in ranked))}, {ends} FROM ({inner})"
        schema = pa.schema([*ranked, pa.field(_ENDS, pa.bool_())])
        self.engine.save(Query(sql, tables), schema, self.folder, ())
        return Files(tuple(path for path, _ in data_files(self.folder)), schema)

    def _parts(self) -> tuple[list[str], dict[str, Table]]:
        sent, order = self.sent.relation(self.sent.files), quote_all(field.name for field in self._order)
        tables: dict[str, Table] = {SENT: sent}
        parts = [self._entry(SENT, sent.schema.names, order, self.is_delete, _CHANGE)]
        if marks := self.remembered.sure():
            tables[_MARKS] = Stacked(tuple(marks), self._mark_schema)
            counting = self._of_sent_keys(_MARKS, DELETED if self.changes.history else "TRUE")
            parts.append(self._entry(counting, self._mark_schema.names, self._at, DELETED, _MARK))
        if self.present is None:
            return parts, tables
        tables[PRESENT] = self.present
        if self.changes.history:
            ended = self._of_sent_keys(PRESENT, f"{VALID_TO} IS NOT NULL")
            parts.append(self._entry(ended, self._mark_schema.names, self._parts_of(VALID_TO), "TRUE", _ENDED))
        rows = self._placed_rows(has_marks=bool(marks))
        return [*parts, self._entry(rows, self.schema.names, self._at, "FALSE", _ROW)], tables

    def _placed_rows(self, *, has_marks: bool) -> str:
        """Returns the table's rows of the batch's keys, each with its position.

        The contract may have changed since a row came, so that position is the later of its own and its key's mark.
        """
        rows = f"{self._of_sent_keys(PRESENT)} AS _wap_a"
        position = [
            f"_wap_a.{quote(f.name)}" if f.name in self.schema.names else f"CAST(NULL AS {type_name(f.type)})"
            for f in self._order
        ]
        if has_marks:
            last = self._only_latest(self._of_sent_keys(_MARKS, f"NOT {DELETED}"), self.matched)
            rows += f" LEFT JOIN {last} AS _wap_b ON {on_same(self.matched)}"
            marked = [f"_wap_b.{at}" for at in self._at]
            position = _either(_is_later(marked, position), marked, position)
        if self.changes.history:  # only a row from before history was kept has no `valid_from`
            start = f"_wap_a.{VALID_FROM}"
            position = _either(f"{start} IS NOT NULL", self._parts_of(start), position)
        named = ", ".join(f"{value} AS {at}" for value, at in zip(position, self._at, strict=True))
        return f"(SELECT {listed(self.schema.names)}, {named} FROM {rows})"

    def _of_sent_keys(self, table: str, where: str = "TRUE") -> str:
        rows = f"(SELECT * FROM {table} WHERE {where}) AS _wap_a"
        return f"(SELECT * FROM {rows} LEFT SEMI JOIN {SENT} AS _wap_b ON {on_same(self.matched)})"

    def _entry(self, rows: str, has: Sequence[str], position: Sequence[str], deleted: str, source: int) -> str:
        values = [quote(f.name) if f.name in has else f"CAST(NULL AS {type_name(f.type)})" for f in self.schema]
        names = [*quote_all(self.schema.names), *self._at, DELETED, _SOURCE]
        named = zip([*values, *position, deleted, str(source)], names, strict=True)
        return f"SELECT {', '.join(f'{value} AS {name}' for value, name in named)} FROM {rows}"

    def _rivals(self) -> dict[PartitionKey, tuple[int, ...]]:
        """Counts the changes that differ from another entry at their position. Deletes of one key are all alike."""
        place, keys = ", ".join([*quote_all(self.matched), *self._at]), self._partition
        told = [field for field in self.schema if field.name in self.sent.schema.names]
        values = [f"CASE WHEN NOT {DELETED} THEN {comparable(self.engine, [field])} END" for field in told]
        # Delta's feed has both a delete and a row for a key that one commit updates or overwrites.
        counts = f"NOT {DELETED}" if is_from_delta(self.sent.schema) else "TRUE"
        compared = f"{_TIES} > 1 AND {counts} AND {_SOURCE} <> {_ENDED} AND ({_SOURCE} <> {_MARK} OR {DELETED})"
        compared = all_of([compared, *(f"{at} IS NOT NULL" for at in self._at)])
        names = [f"_wap_value_{number}" for number in range(len(values))]
        selected = ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
        rows = f"SELECT {self._marked}, {DELETED}, {_SOURCE}, {selected} FROM {_ENTRIES} WHERE {compared}"
        alike = f"count(*) OVER (PARTITION BY {place}, {DELETED}, {', '.join(names)})"
        flagged = f"(SELECT *, {alike} < count(*) OVER (PARTITION BY {place}) AS _wap_rival FROM ({rows}))"
        return self._by_partition([f"count_if(_wap_rival AND {_SOURCE} = {_CHANGE})"], flagged, keys)

    def _by_partition(
        self, counts: Sequence[str], rows: str, keys: Sequence[str], others: Mapping[str, Table] | None = None
    ) -> dict[PartitionKey, tuple[int, ...]]:
        named = [f"coalesce({count}, 0) AS _wap_count_{number}" for number, count in enumerate(counts)]
        sql = f"SELECT {', '.join([*keys, *named])} FROM {rows}" + f" GROUP BY {', '.join(keys)}" * bool(keys)
        found = self.engine.fetch(Query(sql, {_ENTRIES: self._entries, **(others or {})}))
        values = zip(*(map(int, column.to_pylist()) for column in found.columns[len(keys) :]), strict=True)
        return dict(zip(keys_in(found, self.schema, self.sent.partition_by), values, strict=True))

    def _only_latest(self, marks: str, among: Sequence[str]) -> str:
        window = f"OVER (PARTITION BY {', '.join(quote_all(dict.fromkeys(among)))} ORDER BY {self._latest})"
        return f"(SELECT * FROM (SELECT *, row_number() {window} AS {_PLACE} FROM {marks}) WHERE {_PLACE} = 1)"

    def _position(self, parts: Sequence[str]) -> str:
        pairs = ", ".join(f"{literal(field.name)}, {part}" for field, part in zip(self._order, parts, strict=True))
        return f"CASE WHEN {parts[0]} IS NOT NULL THEN named_struct({pairs}) END" if parts[1:] else parts[0]

    def _parts_of(self, position: str) -> list[str]:
        return [f"{position}.{quote(field.name)}" for field in self._order] if self._order[1:] else [position]

    @property
    def _first(self) -> str:
        return f"(SELECT * FROM {_ENTRIES} WHERE {_PLACE} = 1)"

    @property
    def _is_placed(self) -> bool:
        """Whether a row of the table tells its own position."""
        return self.changes.history or not any(map(self.changes.leaves_out, self.changes.order_by))

    @property
    def _is_new_mark(self) -> str:
        return f"{_SOURCE} = {_CHANGE} AND {_PLACE} = 1" + f" AND {DELETED}" * self._is_placed

    @property
    def _latest(self) -> str:
        """An order that starts with the highest position. There a row comes before a delete."""
        return ", ".join([*(f"{at} DESC" for at in self._at), DELETED])

    @cached_property
    def _order(self) -> list[pa.Field]:
        return order_fields(self.changes, self.sent.schema)

    @property
    def _positions(self) -> list[pa.Field]:
        return _position_fields(self.changes, self.sent.schema)

    @property
    def _at(self) -> list[str]:
        return quote_all(field.name for field in self._positions)

    @property
    def _partition(self) -> list[str]:
        return quote_all(self.sent.partition_by)

    @cached_property
    def _mark_schema(self) -> pa.Schema:
        return mark_schema(self.changes, self.sent, self.key)

    @property
    def _marked(self) -> str:
        return ", ".join(quote_all(self._mark_schema.names[:-1]))


def mark_schema(changes: Changes, sent: StagedRows, key: Sequence[str]) -> pa.Schema:
    """Returns the columns of a layer."""
    placing = map(sent.schema.field, dict.fromkeys([*key, *sent.partition_by]))
    return pa.schema([*placing, *_position_fields(changes, sent.schema), (DELETED, pa.bool_())])


def _position_fields(changes: Changes, sent: pa.Schema) -> list[pa.Field]:
    """Returns a position's columns. Where no column of the table fixes their width, each batch may bring another."""

    def type_of(field: pa.Field) -> pa.DataType:
        return pa.int64() if pa.types.is_integer(field.type) and not changes.history else field.type

    return [
        field.with_name(position_column(field.name)).with_type(type_of(field)) for field in order_fields(changes, sent)
    ]


def _is_later(first: Sequence[str], second: Sequence[str]) -> str:
    """Returns the condition that one position comes after another. A null comes before any value."""
    later = f"{first[0]} > {second[0]} OR ({first[0]} IS NOT NULL AND {second[0]} IS NULL)"
    if first[1:]:
        later += f" OR ({first[0]} <=> {second[0]} AND {_is_later(first[1:], second[1:])})"
    return f"({later})"


def _either(condition: str, then: Sequence[str], otherwise: Sequence[str]) -> list[str]:
    return [f"CASE WHEN {condition} THEN {a} ELSE {b} END" for a, b in zip(then, otherwise, strict=True)]


def retyped_marks(layer: pa.Schema, marks: pa.Schema) -> list[pa.Field]:
    """Returns a layer's columns that cannot be compared with those of new marks."""
    pairs = ((field, find_field(marks, field.name)) for field in layer)
    differing = ((old, new) for old, new in pairs if new and not can_take(old.type, new.type))
    return [old for old, new in differing if not (pa.types.is_integer(old.type) and pa.types.is_integer(new.type))]
