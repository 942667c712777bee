"""dataframely and pandera, each on Polars with a verdict for each partition, and the same checks by hand."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks import rules
from benchmarks.timing import seconds

Passes = Callable[[pl.DataFrame], bool]
_TEXT = {"id", "carrier", "tailnum", "origin", "dest"}


def of_partition() -> list[pl.Expr]:
    """The checks on a whole partition, which neither library has words for."""
    shares = [pl.col(name).is_not_null().mean() >= share for name, share in rules.NOT_NULL.items() if share < 1]
    figures = (
        getattr(pl.col(column), "std" if name == "stdev" else name)().is_between(low, high)
        for name, (column, low, high) in rules.AGGREGATES.items()
    )
    return [*shares, *figures, pl.len().is_between(*rules.ROWS)]


def greater() -> pl.Expr:
    return pl.col(rules.GREATER[0]) > pl.col(rules.GREATER[1])


def dataframely(schema: pl.Schema) -> Passes:
    import dataframely as dy

    def column(name: str) -> dy.Column:
        stated = {"nullable": rules.NOT_NULL.get(name) != 1, "primary_key": name == rules.UNIQUE}
        if name in rules.RANGES:
            return dy.Int64(**stated, min=rules.RANGES[name][0], max=rules.RANGES[name][1])
        if name not in _TEXT:
            return dy.Int64(**stated) if schema[name].is_integer() else dy.Datetime(**stated, time_zone="UTC")
        stated |= dict(zip(("min_length", "max_length"), rules.LENGTHS.get(name, ()), strict=False))
        stated |= {"check": lambda values: values.is_in(rules.SETS[name])} if name in rules.SETS else {}
        return dy.String(**stated, regex=rules.REGEX[1] if name == rules.REGEX[0] else None)

    members = {name: column(name) for name in schema} | {"greater": dy.rule()(lambda _: greater())}
    flights = type("Flights", (dy.Schema,), members)
    return lambda rows: flights.is_valid(rows) and all(rows.select(pl.all_horizontal(of_partition())).row(0))


def pandera(schema: pl.Schema) -> Passes:
    import pandera.polars as pa

    def column(name: str) -> pa.Column:
        checks = [pa.Check.in_range(*rules.RANGES[name])] if name in rules.RANGES else []
        checks += [pa.Check.isin(rules.SETS[name])] if name in rules.SETS else []
        checks += [pa.Check.str_length(*rules.LENGTHS[name])] if name in rules.LENGTHS else []
        checks += [pa.Check.str_matches(rules.REGEX[1])] if name == rules.REGEX[0] else []
        return pa.Column(schema[name], checks, nullable=rules.NOT_NULL.get(name) != 1, unique=name == rules.UNIQUE)

    pair = pa.Check(lambda data: data.lazyframe.select(greater()))
    flights = pa.DataFrameSchema({name: column(name) for name in schema}, checks=pair)

    def passes(rows: pl.DataFrame) -> bool:
        try:
            flights.validate(rows, lazy=True)
        except pa.errors.SchemaErrors:
            return False
        return all(rows.select(pl.all_horizontal(of_partition())).row(0))

    return passes


def by_hand(_: pl.Schema) -> Passes:
    of_rows = [
        *(pl.col(name).is_not_null() for name, share in rules.NOT_NULL.items() if share == 1),
        *(pl.col(name).is_between(*bounds) for name, bounds in rules.RANGES.items()),
        *(pl.col(name).is_in(values) for name, values in rules.SETS.items()),
        *(pl.col(name).str.len_chars().is_between(*bounds) for name, bounds in rules.LENGTHS.items()),
        pl.col(rules.REGEX[0]).str.contains(rules.REGEX[1]),
        greater(),
    ]
    every = [*(each.all() for each in of_rows), pl.col(rules.UNIQUE).n_unique() == pl.len(), *of_partition()]
    return lambda rows: all(rows.select(pl.all_horizontal(every)).row(0))


def main(peer: str, table: str) -> dict:
    days = sorted(Path(table).iterdir())
    first = pl.read_parquet(days[0], hive_partitioning=False)
    passes = {"dataframely": dataframely, "pandera": pandera, "polars_by_hand": by_hand}[peer](first.schema)
    for column, value in (("origin", "XXX"), (rules.UNIQUE, "same")):
        assert not passes(first.with_columns(pl.lit(value).alias(column))), "it must be able to fail"

    def each_partition() -> None:
        assert all(passes(pl.read_parquet(day, hive_partitioning=False)) for day in days)

    return {"each_partition": seconds(each_partition, 3)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
