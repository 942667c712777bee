"""Writes the SQL for the rows that a merge's keys have afterwards, where the batch says what they are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from wap.core.sql.relations import Files, Query, Stacked, Table, TableVersion
from wap.core.sql.text import any_of, quote, quote_all
from wap.gate.audit.merge.files import PRESENT, SENT, on_same

_KNOWN = "_wap_known"


def listed(names: Sequence[str], table: str = "_wap_a") -> str:
    return ", ".join(f"{table}.{name}" for name in quote_all(names))


@dataclass(frozen=True)
class Overwriting:
    """A batch's rows, which take the place of those with their keys unless a newer batch has those keys."""

    sent: Files
    schema: pa.Schema  # of the result
    matched: Sequence[str]
    newer: Sequence[Files]
    final: Sequence[Files | TableVersion]  # rows that the merge may no longer change
    name: str = SENT  # of the sent rows in a query

    def whole(self) -> Query:
        """Returns the sent rows that win. A column that they lack is null."""
        return self._winning((*self.newer, *self.final))

    def keys(self) -> Query:
        """Returns the keys of the rows that `in_part` gives."""
        return self._winning(self.final)

    def in_part(self, present: Table | None) -> Query:
        """Returns the sent rows, with the table's values in the columns that they lack or a newer batch has sent."""
        if present is None:
            return self._winning(self.final)
        winning, by_columns = self._winning(self.final), defaultdict(list)
        for files in self.newer:
            by_columns[frozenset(files.schema.names)].append(files)
        tables, keys = {**winning.tables, _KNOWN: present}, listed(self.matched)
        joins = [f"LEFT JOIN (SELECT *, TRUE AS _wap_hit FROM {_KNOWN}) AS _wap_b ON {on_same(self.matched)}"]
        newer = {f"_wap_newer_{number}": columns for number, columns in enumerate(by_columns)}
        for name, columns in newer.items():
            tables[name] = self._keys_of(by_columns[columns])
            hits = f"(SELECT DISTINCT {keys}, TRUE AS _wap_hit FROM {name} AS _wap_a) AS {name}_hit"
            joins.append(f"LEFT JOIN {hits} ON {on_same(self.matched, second=f'{name}_hit')}")

        def value(name: str) -> str:
            ours, theirs = f"_wap_a.{quote(name)}", f"_wap_b.{quote(name)}"
            if name not in self.sent.schema.names:
                return theirs
            outdone = [f"{table}_hit._wap_hit" for table, columns in newer.items() if name in columns]
            return f"CASE WHEN _wap_b._wap_hit AND ({any_of(outdone)}) THEN {theirs} ELSE {ours} END"

        values = ", ".join(f"{value(name)} AS {quote(name)}" for name in self.schema.names)
        return Query(f"SELECT {values} FROM ({winning.sql}) AS _wap_a {' '.join(joins)}", tables)

    def _winning(self, winners: Sequence[Files | TableVersion]) -> Query:
        sql = f"SELECT {listed(self.schema.names)} FROM {self.name} AS _wap_a"
        tables: dict[str, Table] = {self.name: Stacked((self.sent,), self.schema)}
        if winners:
            tables["_wap_winners"] = self._keys_of(winners)
            sql += f" LEFT ANTI JOIN _wap_winners AS _wap_b ON {on_same(self.matched)}"
        return Query(sql, tables)

    def _keys_of(self, parts: Sequence[Files | TableVersion]) -> Stacked:
        return Stacked(tuple(parts), pa.schema(map(self.schema.field, self.matched)))


def rewriting(present: Table | None, gone: Query | None, coming: Query | None, matched: Sequence[str]) -> Query | None:
    """Returns the `present` rows whose keys are not in `gone`, and then the `coming` rows."""
    parts, tables = [], dict[str, Table]()
    if present is not None:
        without = f" LEFT ANTI JOIN ({gone.sql}) AS _wap_b ON {on_same(matched)}" if gone else ""
        parts.append(f"SELECT {listed(present.schema.names)} FROM {PRESENT} AS _wap_a{without}")
        tables = {PRESENT: present, **(gone.tables if gone else {})}
    if coming:
        parts.append(f"SELECT * FROM ({coming.sql})")
        tables |= coming.tables
    return Query(" UNION ALL ".join(parts), tables) if parts else None
