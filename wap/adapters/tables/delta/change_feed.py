"""Replaces partitions by a MERGE of their differences, so that a change feed has only the rows that changed."""

from collections.abc import Collection, Sequence

import pyarrow as pa
from pyarrow import types as kinds
from pyspark.sql import DataFrame

from wap.core.sql.nesting import fields_within
from wap.core.sql.text import all_of, quote, quote_all

_GONE = "_wap_gone"


def is_unique(frame: DataFrame, key: Sequence[str]) -> bool:
    counts = frame.groupBy(*quote_all(key)).agg({"*": "count"})
    return counts.toDF(*map(str, range(len(key))), "n").where("n > 1").isEmpty()


class Merge:
    """A MERGE and its source, whose columns are named by position, so that a bare name is always the table's."""

    def __init__(self, sent: pa.Schema, key: Sequence[str], computed: Collection[str]) -> None:
        self._sent, self._key, self._computed = sent, key, computed
        self._aliases = {name: f"_wap_{position}" for position, name in enumerate(sent.names)}

    def source(self, rows: DataFrame, present: DataFrame) -> DataFrame:
        """Returns the rows, and the keys that are to go. WHEN NOT MATCHED BY SOURCE would read the whole table."""
        named = rows.toDF(*self._aliases.values())
        keys = present.selectExpr(*(f"{quote(name)} AS {self._aliases[name]}" for name in self._key))
        gone = keys.subtract(named.select(*keys.columns)).selectExpr("*", f"TRUE AS {_GONE}")
        return named.selectExpr("*", f"FALSE AS {_GONE}").unionByName(gone, allowMissingColumns=True)

    def sql(self, target: str, source: str, partitions: str, columns: Sequence[str]) -> str:
        """Returns the statement. `columns` are the table's, and those that were not sent become null."""
        values = {name: "NULL" for name in columns if name not in self._computed} | self._aliases
        same = all_of(sql for name, value in values.items() for sql in self._is_same(name, value))
        matching = all_of([partitions, *(f"{quote(name)} <=> {self._aliases[name]}" for name in self._key)])
        return (
            f"MERGE INTO {target} USING {source} ON {matching} WHEN MATCHED AND {_GONE} THEN DELETE "
            f"WHEN MATCHED AND NOT ({same}) THEN UPDATE SET "
            f"{', '.join(f'{quote(name)} = {value}' for name, value in values.items())} "
            f"WHEN NOT MATCHED AND NOT {_GONE} THEN INSERT ({', '.join(quote_all(values))}) "
            f"VALUES ({', '.join(values.values())})"
        )

    def _is_same(self, name: str, value: str) -> list[str]:
        column = quote(name)
        if name not in self._aliases:
            return [f"{column} IS NULL"]
        types = [field.type for _, field in fields_within([self._sent.field(name)])]
        if not any(kinds.is_map(type_) or kinds.is_floating(type_) for type_ in types):
            return [f"{column} <=> {value}"]
        # Spark compares no maps, and takes -0.0 for 0.0. A cast blurs where a text ends, and JSON cuts microseconds.
        forms = ("CAST({} AS STRING)", "to_json(array({}))")
        return [f"{form.format(column)} <=> {form.format(value)}" for form in forms]
