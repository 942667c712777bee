"""One table's calls."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import pyarrow as pa

from wap.api.outcomes import announce, storage_errors, unless_held
from wap.batch.partition import PartitionKey
from wap.diagnosis.drill import Drill
from wap.engines import Engine, open_engine
from wap.location import Location
from wap.profile.mutes import Mute
from wap.profile.portrait import Difference, Portrait
from wap.publication import Decision, Signal, SignalChange
from wap.sources import is_dataframe
from wap.steps import (
    adopt,
    audit,
    backtest,
    chronicle,
    deadlines,
    drill,
    history,
    override,
    portray,
    publish,
    ranges,
    read,
    reaudit,
    recheck,
    rollback,
    rows,
    shadow,
    status,
    validate,
    write,
)
from wap.steps.reconcile import catch_up
from wap.steps.workspace import Workspace
from wap.verdict.backtest import Backtest
from wap.verdict.incident import Incident
from wap.verdict.report import Report

if TYPE_CHECKING:
    from wap.quality.answer import Answer

Named = Mapping[str, Any] | None
P = ParamSpec("P")
R = TypeVar("R")


def announced(method: Callable[Concatenate["Table", P], R]) -> Callable[Concatenate["Table", P], R]:
    """For a call that leaves events."""

    @wraps(method)
    def call(table: "Table", /, *args: P.args, **kwargs: P.kwargs) -> R:
        with announce(lambda: [table._workspace()]):
            return method(table, *args, **kwargs)

    return storage_errors(call)


class Table:
    """`data` is a Spark DataFrame, which selects Spark, anything with the Arrow stream interface, or paths."""

    def __init__(self, name: str, workspace: Callable[[str, Engine | None], Workspace]) -> None:
        self.name, self._workspace_on = name, workspace
        self._written_on: dict[str, Engine] = {}

    @property
    def location(self) -> Location | None:
        """None for a name that its catalog does not have yet."""
        return self._workspace().destination.location

    @announced
    def run(
        self,
        data: Any,
        *,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
        parameters: Named = None,
    ) -> Report:
        """Writes, audits and publishes. Raises `Held` if any partition was held, once the others are published."""
        workspace = self._workspace(data=data)
        validate.validate(workspace, parameters or {}, on_engine=True)
        batch = write.write(workspace, data, write.Sending(partition, batch_id, mode, complete))
        request = publish.Request(workspace, batch, audit.audit(workspace, batch, parameters or {}))
        return unless_held(publish.publish(request))[0]

    @announced
    def write(
        self,
        data: Any,
        *,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
    ) -> str:
        """Stages a batch, and returns its id."""
        workspace = self._workspace(data=data)
        batch = write.write(workspace, data, write.Sending(partition, batch_id, mode, complete))
        if is_dataframe(data):
            self._written_on[batch.id] = workspace.engine
        return batch.id

    @announced
    def audit(self, batch: str, *, parameters: Named = None) -> Report:
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        validate.validate(workspace, parameters or {}, on_engine=False)
        judged = audit.audit(workspace, staged, parameters or {})
        return audit.report_on(staged, judged, catch_up(workspace, judged.partitions))

    @announced
    def publish(self, batch: str) -> Report:
        """Publishes what passed. Audits first if that has not been done under today's contract and suites."""
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        return publish.publish(publish.Request(workspace, staged, audit.current_audit(workspace, staged)))[0]

    @announced
    def override(self, batch: str, *, partition: Named = None, by: str, reason: str, one_off: bool = False) -> Report:
        """Publishes held partitions on a named person's decision."""
        workspace = self._workspace(batch=batch)
        return override.override(workspace, workspace.batch(batch), partition, Decision(by, reason, one_off))

    @announced
    def discard(self, batch: str, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Gives up held partitions on a named person's decision, which closes their incidents."""
        workspace = self._workspace()
        return override.discard(workspace, workspace.batch(batch), partition, Decision(by, reason))

    @announced
    def rollback(self, *, partition: Named = None, batch: str | None = None, by: str = "", reason: str = "") -> Report:
        """Takes partitions, or all that a batch published, back to their previous publications."""
        return rollback.rollback(self._workspace(), partition, batch, Decision(by, reason))

    @announced
    def complete(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits appended partitions as wholes, and marks those that pass as complete."""
        return recheck.complete(self._workspace(), partition, parameters or {})

    @announced
    def recheck(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits the table's partitions that have no signal as they stand, and signals those that pass."""
        return recheck.recheck(self._workspace(), partition, parameters or {})

    @announced
    def reaudit(self) -> list[Report]:
        """Audits the held partitions again, oldest first, and publishes those that pass. A report for each batch."""
        return list(reaudit.reaudit(self._workspace()))

    @announced
    def adopt(self) -> Report:
        """Profiles and signals, as they stand, the partitions of the Delta table that have no signal."""
        return adopt.adopt(self._workspace())

    @announced
    def shadow(self, *, again: bool = False, parameters: Named = None) -> Report:
        """Audits what others have written since the last call, and holds nothing. `again` adds those that failed."""
        return shadow.shadow(self._workspace(), parameters or {}, again=again)

    @storage_errors
    def backtest(
        self,
        data: Any = None,
        *,
        contract: str | os.PathLike[str] | None = None,
        last: int | None = None,
        parameters: Named = None,
    ) -> Backtest:
        """What the contract, or the one in the file `contract`, would have held of `data` or else of the table."""
        workspace = self._workspace(data=data)
        if contract is not None:
            workspace = workspace.under(workspace.layout.terms(self.name, Path(contract)))
        return backtest.backtest(workspace, data, last, parameters or {})

    @storage_errors
    def drill(self, *, trials: int = 4, seed: int = 0, parameters: Named = None) -> Drill:
        """Puts each kind of fault `trials` times into copies of published partitions. Nothing is stored."""
        return drill.drill(self._workspace(), trials, seed, parameters or {})

    @storage_errors
    def mute(self, column: str | None = None, *, until: datetime, by: str, reason: str) -> None:
        """Lets the anomalies of a column, or of the whole table, only warn. A time with no zone is in UTC."""
        history.mute(self._workspace(), column, until, by, reason)

    @storage_errors
    def unmute(self, column: str | None = None, *, by: str) -> None:
        history.unmute(self._workspace(), column, by)

    @storage_errors
    def mutes(self) -> list[Mute]:
        return self._workspace().ledger.mutes.in_force()

    @storage_errors
    def exclude(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Takes past partitions out of the baseline."""
        return history.set_excluded(self._workspace(), partition, excluded=True, by=by, reason=reason)

    @storage_errors
    def include(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Counts past partitions as normal."""
        return history.set_excluded(self._workspace(), partition, excluded=False, by=by, reason=reason)

    @storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> Portrait:
        return portray.portray(self._workspace(), partition, batch)

    @storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> Difference:
        """Of two partitions, or of one and the rows that it replaces or else the partition before it."""
        return portray.compare(self._workspace(), partition, batch)

    @storage_errors
    def check(self, data: Any, *, partition: Named = None, parameters: Named = None) -> Report:
        """A report on the rows by themselves, with nothing stored: for unit tests."""
        return audit.check(self._workspace(data=data), data, partition, parameters or {})

    @storage_errors
    def read(self, /, **partition: Any) -> Any:
        """Signalled rows, as an Arrow table or, on Spark, a DataFrame. Raises `NotSignalled` for any others named."""
        return read.read(self._workspace(), partition)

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
        return ranges.read_range(self._workspace(), span, allow_gaps=allow_gaps)

    @storage_errors
    def ask(
        self,
        sql: str,
        *,
        questions: str | Sequence[str] = (),
        analysis: str | None = None,
        saved: str | None = None,
        limit: int | None = None,
        reveal: bool = False,
    ) -> "Answer":
        """Runs a query on signalled rows, and alerts on the quality of the columns and rows that it touches."""
        from wap.steps import ask, questionnaires

        workspace = self._workspace()
        standard = questionnaires.standard_of(workspace.layout, questions, analysis, saved)
        return ask.ask(workspace, sql, standard, limit, reveal=reveal)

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
        return ranges.survey(self._workspace(), ranges.Span(first, last, partition, every, complete))[2]

    @storage_errors
    def changes(self, after: int = 0, *, limit: int | None = None) -> list[SignalChange]:
        """Each signal given or withdrawn since the cursor `after`, in order."""
        return read.changes(self._workspace(), after, limit)

    @storage_errors
    def history(self, *, partition: Named = None) -> list[chronicle.Occurrence]:
        """Every audit, publication, rollback and withdrawal of the partitions, oldest first."""
        return chronicle.chronicle(self._workspace(), partition)

    @storage_errors
    def rows(
        self, batch: str, *, partition: Named = None, tolerated: bool = False, reveal: bool = False
    ) -> pa.RecordBatchReader:
        """Every failing or quarantined row. `tolerated` adds those that `mostly` let pass; `reveal` unmasks."""
        workspace = self._workspace(batch=batch)
        return rows.failing_rows(workspace, workspace.batch(batch), partition, tolerated=tolerated, reveal=reveal)

    @storage_errors
    def signals(self) -> list[Signal]:
        return list(catch_up(self._workspace()).signals.values())

    @storage_errors
    def signalled(self, *, partition: Named = None, complete: bool = False) -> list[Signal]:
        """The signals of the partitions named. Raises `NotSignalled` unless all of them are safe to read."""
        return read.signalled(self._workspace(), partition, complete=complete)[1]

    def wait(self, *, partition: Named = None, complete: bool = False, timeout: float | None = None) -> list[Signal]:
        """`signalled`, as soon as it is so. Raises `NotSignalled` after `timeout` seconds."""
        return read.wait(lambda: self.signalled(partition=partition, complete=complete), timeout)

    @storage_errors
    def incidents(self) -> list[Incident]:
        return status.incidents(self._workspace())

    @announced
    def dismiss(self, *incidents: int, by: str, reason: str) -> list[Incident]:
        """Closes incidents for data that will not come. By default, all of them."""
        return deadlines.dismiss(self._workspace(), incidents, Decision(by, reason))

    @storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._workspace())

    def validate(self, *, parameters: Named = None) -> int:
        """Raises `UsageError` for a broken contract or suite, and otherwise returns the number of checks."""
        return validate.validate(self._workspace(), parameters or {}, on_engine=True)

    def _workspace(self, *, data: Any = None, batch: str = "") -> Workspace:
        engine = open_engine("spark", data.sparkSession) if is_dataframe(data) else self._written_on.get(batch)
        return self._workspace_on(self.name, engine)
