"""How every peer is timed: on the Parquet files of a table partitioned by day, which spares it Delta's log."""

from collections.abc import Callable

from benchmarks.timing import seconds

_WARM_UP_PARTITIONS = 3


def time_peer(session, table: str, passes: Callable[[object], bool]) -> dict:
    rows = session.read.parquet(table)
    days = sorted(row.day for row in rows.select("day").distinct().collect())

    def each_partition(some: list) -> None:
        assert all(passes(rows.where(rows.day == day)) for day in some)

    def whole_table() -> None:
        assert passes(rows)

    each_partition(days[:_WARM_UP_PARTITIONS])
    assert not passes(rows.where(rows.day == days[0]).replace("JFK", "XXX", "origin")), "it must be able to fail"
    return {"each_partition": seconds(lambda: each_partition(days)), "whole_table": seconds(whole_table)}
