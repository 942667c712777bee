"""wap from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.contract.project import Layout
from wap.engines import Engine, open_engine
from wap.errors import ServiceError
from wap.ledger.database import Database, ledger_url
from wap.profile.mutes import Mute
from wap.profile.portrait import Difference, Portrait
from wap.publication import Override, Signal
from wap.sources import is_dataframe
from wap.steps import (
    adopt,
    audit,
    backtest,
    history,
    portray,
    publish,
    read,
    reaudit,
    rows,
    shadow,
    status,
    validate,
    write,
)
from wap.steps.reconcile import catch_up, report_on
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
        self._engine = cache(lambda: open_engine(engine or layout.engine))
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

    def _workspace(self, table: str, engine: Engine | None = None) -> Workspace:
        return Workspace(self._layout, table, engine or self._engine(), self._database)


class Table:
    """`data` is a Spark DataFrame, which selects Spark, anything with the Arrow stream interface, or paths."""

    def __init__(self, project: Project, name: str) -> None:
        self._project, self.name = project, name
        self._written_on: dict[str, Engine] = {}

    @property
    def location(self) -> Path:
        return self._workspace().location

    @_storage_errors
    def run(
        self, data: Any, *, partition: Named = None, batch_id: str | None = None, parameters: Named = None
    ) -> Report:
        """Writes, audits and publishes. Raises `Held` if any partition was held, once the others are published."""
        workspace = self._workspace(data=data)
        validate.validate(workspace, parameters or {}, on_engine=True)
        batch = write.write(workspace, data, partition, batch_id)
        audited = audit.audit(workspace, batch, parameters or {})
        report = report_on(workspace, publish.publish(workspace, batch, audited))
        if report.held:
            raise Held(report)
        return report

    @_storage_errors
    def write(self, data: Any, *, partition: Named = None, batch_id: str | None = None) -> str:
        """Stages a batch, and returns its id."""
        workspace = self._workspace(data=data)
        batch = write.write(workspace, data, partition, batch_id)
        if is_dataframe(data):
            self._written_on[batch.id] = workspace.engine
        return batch.id

    @_storage_errors
    def audit(self, batch: str, *, parameters: Named = None) -> Report:
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        validate.validate(workspace, parameters or {}, on_engine=False)
        return report_on(workspace, audit.audit(workspace, staged, parameters or {}))

    @_storage_errors
    def publish(self, batch: str) -> Report:
        """Publishes what passed. Audits first if that has not been done under today's contract and suites."""
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        return report_on(workspace, publish.publish(workspace, staged, audit.current_audit(workspace, staged)))

    @_storage_errors
    def override(self, batch: str, *, partition: Named = None, by: str, reason: str, one_off: bool = False) -> Report:
        """Publishes held partitions on a named person's decision."""
        workspace = self._workspace(batch=batch)
        return publish.override(workspace, workspace.batch(batch), partition, Override(by, reason, one_off))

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
