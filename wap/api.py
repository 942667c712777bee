"""wap from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import pyarrow as pa

from wap.contract.project import Layout
from wap.engines import Engine, open_engine
from wap.errors import ServiceError
from wap.ledger.database import Database, ledger_url
from wap.publication import Override, Signal
from wap.sources import is_dataframe
from wap.steps import audit, publish, read, rows, status, validate, write
from wap.steps.reconcile import catch_up, report_on
from wap.steps.workspace import Workspace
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
        return report_on(workspace, audit.audit(workspace, workspace.batch(batch), parameters or {}))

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
        workspace = self._workspace()
        catch_up(workspace)
        return workspace.ledger.incidents.open()

    @_storage_errors
    def status(self) -> status.TableStatus:
        return status.status(self._workspace())

    def validate(self, *, parameters: Named = None) -> int:
        """Raises `UsageError` for a broken contract or suite, and otherwise returns the number of checks."""
        return validate.validate(self._workspace(), parameters or {}, on_engine=True)

    def _workspace(self, *, data: Any = None, batch: str = "") -> Workspace:
        engine = open_engine("spark", data.sparkSession) if is_dataframe(data) else self._written_on.get(batch)
        return self._project._workspace(self.name, engine)
