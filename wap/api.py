"""wap from Python."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.contract.durations import parse_duration
from wap.contract.project import Layout
from wap.engines import Engine, open_engine
from wap.errors import ServiceError, UsageError
from wap.ledger.database import Database, ledger_url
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
    gc,
    group,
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
from wap.verdict.held import Held
from wap.verdict.incident import Incident
from wap.verdict.report import Report

if TYPE_CHECKING:
    from wap.contract.odcs import Import
    from wap.steps.suggest import Suggestion

Named = Mapping[str, Any] | None
P = ParamSpec("P")
R = TypeVar("R")


def _storage_errors(method: Callable[P, R]) -> Callable[P, R]:
    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise ServiceError(
                f"Storage failed: {error}. Check its space and permissions, and repeat the call."
            ) from error

    return guarded


def open(project: str | os.PathLike[str] | None = None, *, engine: str | None = None) -> "Project":
    """The project in the folder `project`, or else the nearest one from the working folder upwards."""
    return Project(Layout.find(Path(project or "."), upwards=project is None), engine)


class Project:
    def __init__(self, layout: Layout, engine: str | None = None) -> None:
        self._layout = layout
        self._engine = cache(lambda: open_engine(engine or layout.engine, places=layout.places))
        self._database = cache(lambda: Database(ledger_url(layout)))

    @property
    def root(self) -> Path:
        return self._layout.root

    def table(self, name: str) -> "Table":
        self._layout.contract(name)
        return Table(self, name)

    def table_names(self) -> list[str]:
        return self._layout.table_names()

    def import_odcs(
        self, file: str | os.PathLike[str], *, table: str | None = None, force: bool = False
    ) -> tuple[list[Path], "Import"]:
        """Makes contracts from an ODCS 3 file. Returns the files made, and what was not carried over."""
        from wap.steps.import_odcs import import_odcs

        return import_odcs(self._layout, self._workspace, Path(file), table, force=force)

    @_storage_errors
    def suggest(
        self,
        table: str,
        data: Any = None,
        *,
        partition_by: str | Sequence[str] = (),
        sensitive: str | Sequence[str] = (),
        force: bool = False,
        dry_run: bool = False,
    ) -> "Suggestion":
        """Drafts a contract and a suite that `data` passes. With no data, it drafts from the table's Delta table."""
        from wap.steps.suggest import suggest

        workspace = self._workspace(table, open_engine("spark", data.sparkSession) if is_dataframe(data) else None)
        keys, hidden = ([names] if isinstance(names, str) else names for names in (partition_by, sensitive))
        return suggest(workspace, data, keys, hidden, force=force, dry_run=dry_run)

    @_storage_errors
    def run_group(
        self,
        data: Mapping[str, Any],
        *,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
        parameters: Named = None,
    ) -> list[Report]:
        """`run` for the rows of several tables. Nothing is published, and it raises `Held`, unless all of them pass."""
        workspaces = self._together({table: self.table(table)._workspace(data=rows) for table, rows in data.items()})
        sending = write.Sending(partition, batch_id, mode, complete)
        for workspace in workspaces:
            validate.validate(workspace, parameters or {}, on_engine=True)
            write.require_sendable(workspace, sending)
        members = group.bind([(each, write.write(each, data[each.table], sending)) for each in workspaces])
        requests = [publish.Request(own, batch, audit.audit(own, batch, parameters or {})) for own, batch in members]
        return _unless_held(_in_order_of(data, publish.publish_together(requests, None)))

    @_storage_errors
    def publish_group(self, batches: Mapping[str, str], *, by: str = "", reason: str = "") -> list[Report]:
        """Publishes a written batch of each table, unless any is held. `by` and `reason` override all that is."""
        workspaces = self._together({table: self.table(table)._workspace() for table in batches})
        members = [(workspace, workspace.batch(batches[workspace.table])) for workspace in workspaces]
        decision = Decision(by, reason) if by or reason else None
        return _in_order_of(batches, override.publish_group(members, decision))

    @_storage_errors
    def gc(self, *tables: str, retention: str | timedelta | None = None, dry_run: bool = False) -> "gc.Collected":
        """Removes the batches that retention allows, and what interrupted calls left. By default, of every table."""
        try:
            window = parse_duration(retention) if isinstance(retention, str) else retention
        except ValueError as error:
            raise UsageError(f"The retention {retention} is no length of time: {error}.") from None
        return gc.collect([self._workspace(table) for table in tables or self.table_names()], window, dry_run=dry_run)

    def _together(self, workspaces: dict[str, Workspace]) -> list[Workspace]:
        if len(workspaces) < 2:
            raise UsageError("A group has two tables or more. For one, use run or publish.")
        for workspace in workspaces.values():
            workspace.beside.update(workspaces)
        return group.in_reference_order(list(workspaces.values()))

    def _workspace(self, table: str, engine: Engine | None = None) -> Workspace:
        return Workspace(self._layout, table, engine or self._engine(), self._database)


def _in_order_of(tables: Collection[str], reports: Sequence[Report]) -> list[Report]:
    return [report for table in tables for report in reports if report.table == table]


def _unless_held(reports: list[Report]) -> list[Report]:
    if any(report.held for report in reports):
        raise Held(*reports)
    return reports


class Table:
    """`data` is a Spark DataFrame, which selects Spark, anything with the Arrow stream interface, or paths."""

    def __init__(self, project: Project, name: str) -> None:
        self._project, self.name = project, name
        self._written_on: dict[str, Engine] = {}

    @property
    def location(self) -> Location | None:
        """None for a name that its catalog does not have yet."""
        return self._workspace().destination.location

    @_storage_errors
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
        return _unless_held(publish.publish(request))[0]

    @_storage_errors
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

    @_storage_errors
    def audit(self, batch: str, *, parameters: Named = None) -> Report:
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        validate.validate(workspace, parameters or {}, on_engine=False)
        judged = audit.audit(workspace, staged, parameters or {})
        return audit.report_on(staged, judged, catch_up(workspace, judged.partitions))

    @_storage_errors
    def publish(self, batch: str) -> Report:
        """Publishes what passed. Audits first if that has not been done under today's contract and suites."""
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        return publish.publish(publish.Request(workspace, staged, audit.current_audit(workspace, staged)))[0]

    @_storage_errors
    def override(self, batch: str, *, partition: Named = None, by: str, reason: str, one_off: bool = False) -> Report:
        """Publishes held partitions on a named person's decision."""
        workspace = self._workspace(batch=batch)
        return override.override(workspace, workspace.batch(batch), partition, Decision(by, reason, one_off))

    @_storage_errors
    def discard(self, batch: str, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Gives up held partitions on a named person's decision, which closes their incidents."""
        workspace = self._workspace()
        return override.discard(workspace, workspace.batch(batch), partition, Decision(by, reason))

    @_storage_errors
    def rollback(self, *, partition: Named = None, batch: str | None = None, by: str = "", reason: str = "") -> Report:
        """Takes partitions, or all that a batch published, back to their previous publications."""
        return rollback.rollback(self._workspace(), partition, batch, Decision(by, reason))

    @_storage_errors
    def complete(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits appended partitions as wholes, and marks those that pass as complete."""
        return recheck.complete(self._workspace(), partition, parameters or {})

    @_storage_errors
    def recheck(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits the table's partitions that have no signal as they stand, and signals those that pass."""
        return recheck.recheck(self._workspace(), partition, parameters or {})

    @_storage_errors
    def reaudit(self) -> list[Report]:
        """Audits the held partitions again, oldest first, and publishes those that pass. A report for each batch."""
        return list(reaudit.reaudit(self._workspace()))

    @_storage_errors
    def adopt(self) -> Report:
        """Profiles and signals, as they stand, the partitions of the Delta table that have no signal."""
        return adopt.adopt(self._workspace())

    @_storage_errors
    def shadow(self, *, again: bool = False, parameters: Named = None) -> Report:
        """Audits what others have written since the last call, and holds nothing. `again` adds those that failed."""
        return shadow.shadow(self._workspace(), parameters or {}, again=again)

    @_storage_errors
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

    @_storage_errors
    def mute(self, column: str | None = None, *, until: datetime, by: str, reason: str) -> None:
        """Lets the anomalies of a column, or of the whole table, only warn. A time with no zone is in UTC."""
        history.mute(self._workspace(), column, until, by, reason)

    @_storage_errors
    def unmute(self, column: str | None = None, *, by: str) -> None:
        history.unmute(self._workspace(), column, by)

    @_storage_errors
    def mutes(self) -> list[Mute]:
        return self._workspace().ledger.mutes.in_force()

    @_storage_errors
    def exclude(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Takes past partitions out of the baseline."""
        return history.set_excluded(self._workspace(), partition, excluded=True, by=by, reason=reason)

    @_storage_errors
    def include(self, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Counts past partitions as normal."""
        return history.set_excluded(self._workspace(), partition, excluded=False, by=by, reason=reason)

    @_storage_errors
    def profile(self, *, partition: Named = None, batch: str | None = None) -> Portrait:
        return portray.portray(self._workspace(), partition, batch)

    @_storage_errors
    def diff(self, *, partition: Named = None, batch: str | None = None) -> Difference:
        """Of two partitions, or of one and the rows that it replaces or else the partition before it."""
        return portray.compare(self._workspace(), partition, batch)

    @_storage_errors
    def check(self, data: Any, *, partition: Named = None, parameters: Named = None) -> Report:
        """A report on the rows by themselves, with nothing stored: for unit tests."""
        return audit.check(self._workspace(data=data), data, partition, parameters or {})

    @_storage_errors
    def read(self, /, **partition: Any) -> Any:
        """Signalled rows, as an Arrow table or, on Spark, a DataFrame. Raises `NotSignalled` for any others named."""
        return read.read(self._workspace(), partition)

    @_storage_errors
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

    @_storage_errors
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

    @_storage_errors
    def changes(self, after: int = 0, *, limit: int | None = None) -> list[SignalChange]:
        """Each signal given or withdrawn since the cursor `after`, in order."""
        return read.changes(self._workspace(), after, limit)

    @_storage_errors
    def history(self, *, partition: Named = None) -> list[chronicle.Occurrence]:
        """Every audit, publication, rollback and withdrawal of the partitions, oldest first."""
        return chronicle.chronicle(self._workspace(), partition)

    @_storage_errors
    def rows(
        self, batch: str, *, partition: Named = None, tolerated: bool = False, reveal: bool = False
    ) -> pa.RecordBatchReader:
        """Every failing or quarantined row. `tolerated` adds those that `mostly` let pass; `reveal` unmasks."""
        workspace = self._workspace(batch=batch)
        return rows.failing_rows(workspace, workspace.batch(batch), partition, tolerated=tolerated, reveal=reveal)

    @_storage_errors
    def signals(self) -> list[Signal]:
        return list(catch_up(self._workspace()).signals.values())

    @_storage_errors
    def incidents(self) -> list[Incident]:
        return status.incidents(self._workspace())

    @_storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._workspace())

    def validate(self, *, parameters: Named = None) -> int:
        """Raises `UsageError` for a broken contract or suite, and otherwise returns the number of checks."""
        return validate.validate(self._workspace(), parameters or {}, on_engine=True)

    def _workspace(self, *, data: Any = None, batch: str = "") -> Workspace:
        engine = open_engine("spark", data.sparkSession) if is_dataframe(data) else self._written_on.get(batch)
        return self._project._workspace(self.name, engine)
