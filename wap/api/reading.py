"""The methods for a table's consumers."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wap.api.calls import Calls, Named, Names, storage_errors
from wap.core.location import Location
from wap.core.model.publication import Signal, SignalChange
from wap.features.reading import ranges, read
from wap.gate.state.sync import sync_signals

if TYPE_CHECKING:
    from wap.features.reading.quality.answer import Answer


class ReadingCalls(Calls):
    @property
    def location(self) -> Location | None:
        """Where the table is stored. It is None if the table's catalog does not have it yet."""
        return self._context().table.location

    @storage_errors
    def read(self, /, **partition: Any) -> Any:
        """Returns signalled rows, as an Arrow table or, on Spark, a DataFrame.

        Name partitions as in `read(day="2024-03-01")`. Raises `NotSignalled` if one of them has no signal.
        """
        if list(partition) == ["partition"] and isinstance(partition["partition"], Mapping):  # as other calls take it
            partition = dict(partition["partition"])
        return read.read(self._context(), partition)

    @storage_errors
    def read_range(
        self,
        first: ranges.Moment,
        last: ranges.Moment,
        *,
        partition: Named = None,
        every: str | None = None,
        complete: bool = False,
        allow_gaps: bool = False,
    ) -> ranges.RangeRead:
        """Returns the signalled rows from `first` to `last`, both included. The options are as for `gaps`.

        Raises `NotSignalled` if the range has gaps, unless `allow_gaps` is true.
        """
        span = ranges.Span(first, last, partition, every, complete)
        return ranges.read_range(self._context(), span, allow_gaps=allow_gaps)

    @storage_errors
    def ask(
        self,
        sql: str,
        *,
        questions: Names = (),
        analysis: str | None = None,
        saved: str | None = None,
        limit: int | None = None,
        reveal: bool = False,
    ) -> "Answer":
        """Runs a SQL query on signalled rows, with alerts on the quality of the columns and rows that it touches."""
        from wap.features.reading import ask, questionnaires

        ctx = self._context()
        standard = questionnaires.standard_of(ctx.layout, questions, analysis, saved)
        return ask.ask(ctx, sql, standard, limit, reveal=reveal)

    @storage_errors
    def gaps(
        self,
        first: ranges.Moment,
        last: ranges.Moment,
        *,
        partition: Named = None,
        every: str | None = None,
        complete: bool = False,
    ) -> list[ranges.Gap]:
        """Returns the partitions from `first` to `last` that are not safe to read.

        `every` is the interval between partitions, such as "6h". With `complete`, an incomplete partition is a gap.
        """
        return ranges.survey(self._context(), ranges.Span(first, last, partition, every, complete))[2]

    @storage_errors
    def changes(self, after: int = 0, *, limit: int | None = None) -> list[SignalChange]:
        """Returns each signal that was given or withdrawn since the cursor `after`, in order."""
        return read.changes(self._context(), after, limit)

    @storage_errors
    def signals(self) -> list[Signal]:
        """Returns the signal of each partition that is safe to read."""
        return list(sync_signals(self._context()).signals.values())

    @storage_errors
    def view(self, dialect: str, *, name: str | None = None, replace: bool = False, extension: bool = False) -> str:
        """Returns a CREATE VIEW for spark, trino or duckdb, which shows the signalled partitions and follows them.

        `replace` makes it CREATE OR REPLACE. With `extension`, DuckDB reads through its delta extension.
        """
        from wap.features.reading.view import view

        return view(self._context(), dialect, name, replace=replace, extension=extension)

    @storage_errors
    def signalled(self, *, partition: Named = None, complete: bool = False, stale: bool = False) -> list[Signal]:
        """Returns the signals of the named partitions. Raises `NotSignalled` unless all are safe to read.

        `complete` also requires that no more rows are expected. `stale` accepts a partition served in another's place.
        """
        return read.signalled(self._context(), partition, complete=complete, stale=stale)[1]

    def wait(
        self,
        *,
        partition: Named = None,
        complete: bool = False,
        stale: bool = False,
        timeout: float | str | timedelta | None = None,
    ) -> list[Signal]:
        """Waits until `signalled` succeeds. Raises `NotSignalled` after `timeout`: seconds, or a span such as "5m"."""
        return read.wait(lambda: self.signalled(partition=partition, complete=complete, stale=stale), timeout)
