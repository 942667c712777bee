"""The calls of a table's consumers."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from wap.api.calls import Calls, Named, Names, storage_errors
from wap.core.location import Location
from wap.core.model.publication import Signal, SignalChange
from wap.features.reading import ranges, read
from wap.gate.state.sync import sync_ledger

if TYPE_CHECKING:
    from wap.features.reading.quality.answer import Answer


class ReadingCalls(Calls):
    @property
    def location(self) -> Location | None:
        """None for a name that its catalog does not have yet."""
        return self._context().table.location

    @storage_errors
    def read(self, /, **partition: Any) -> Any:
        """Signalled rows, as an Arrow table or, on Spark, a DataFrame. Raises `NotSignalled` for any others named."""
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
        """The signalled rows from `first` to `last`. Unless gaps are allowed, `NotSignalled` names them."""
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
        """Runs a query on signalled rows, and alerts on the quality of the columns and rows that it touches."""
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
        return ranges.survey(self._context(), ranges.Span(first, last, partition, every, complete))[2]

    @storage_errors
    def changes(self, after: int = 0, *, limit: int | None = None) -> list[SignalChange]:
        """Each signal given or withdrawn since the cursor `after`, in order."""
        return read.changes(self._context(), after, limit)

    @storage_errors
    def signals(self) -> list[Signal]:
        return list(sync_ledger(self._context()).signals.values())

    @storage_errors
    def signalled(self, *, partition: Named = None, complete: bool = False, stale: bool = False) -> list[Signal]:
        """The signals of the partitions named. Raises `NotSignalled` unless all of them are safe to read."""
        return read.signalled(self._context(), partition, complete=complete, stale=stale)[1]

    def wait(
        self,
        *,
        partition: Named = None,
        complete: bool = False,
        stale: bool = False,
        timeout: float | str | timedelta | None = None,
    ) -> list[Signal]:
        """`signalled`, as soon as it is so. Raises `NotSignalled` after `timeout`, in seconds or such as 5m."""
        return read.wait(lambda: self.signalled(partition=partition, complete=complete, stale=stale), timeout)
