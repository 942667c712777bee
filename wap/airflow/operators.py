"""The operators that write, audit, publish, watch and collect old batches."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseOperator, Context

import wap
from wap.airflow.hook import Folder, WapHook, no_futile_retries
from wap.core.location import is_uri

Named = Mapping[str, Any] | None


class WapOperator(BaseOperator):
    """The base of wap's operators. A subclass implements `call`."""

    template_fields: Sequence[str] = ("wap_conn_id", "project", "engine")

    def __init__(
        self, *, wap_conn_id: str | None = None, project: Folder = None, engine: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.wap_conn_id, self.project, self.engine = wap_conn_id, as_text(project), engine

    @property
    def hook(self) -> WapHook:
        return WapHook(self.wap_conn_id, project=self.project, engine=self.engine)

    def execute(self, context: Context) -> Any:
        with no_futile_retries():
            return self.call(self.hook.get_conn(), context)

    def call(self, project: "wap.Project", context: Context) -> Any:
        raise NotImplementedError

    def log_report(self, report: "wap.Report", context: Context) -> None:
        """Logs the report, and pushes only its keys to XCom, as a report has rows in it and can be large."""
        self.log.info("%s", report)
        published = [each for each in report.partitions if each.published]
        for name, partitions in (("published", published), ("held", report.held)):
            context["ti"].xcom_push(name, [dict(each.key.parts) for each in partitions])


class WapWriteOperator(WapOperator):
    """Stages `source`, a path or a list of them, and returns the batch's id.

    The files' content names the batch. A cleared task keeps its run id, which could not tell a fix from a retry.
    """

    template_fields = (
        *WapOperator.template_fields,
        "table",
        "source",
        "partition",
        "batch_id",
        "mode",
        "code",
        "inputs",
    )

    def __init__(
        self,
        *,
        table: str,
        source: Any,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
        code: str | None = None,
        inputs: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table, self.source, self.partition = table, as_text(source), partition
        self.batch_id, self.mode, self.complete = batch_id, mode, complete
        self.code, self.inputs = code, inputs

    def call(self, project: "wap.Project", context: Context) -> str:
        from wap.features.reading.query_source import is_query

        # A worker's own folder is arbitrary.
        sources = [path if is_uri(path) or is_query(path) else project.root / path for path in _paths(self.source)]
        return project.table(self.table).write(
            sources,
            partition=self.partition,
            batch_id=self.batch_id,
            mode=self.mode,
            complete=self.complete,
            code=self.code,
            inputs=self.inputs,
        )


class WapAuditOperator(WapOperator):
    """Audits a batch, and returns its id. It succeeds whatever the verdicts, so that what passed can be published."""

    template_fields = (*WapOperator.template_fields, "table", "batch", "parameters")

    def __init__(self, *, table: str, batch: Any, parameters: Named = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table, self.batch, self.parameters = table, batch, parameters

    def call(self, project: "wap.Project", context: Context) -> str:
        batch = _batch_id(self.batch)
        self.log_report(project.table(self.table).audit(batch, parameters=self.parameters), context)
        return batch


class WapPublishOperator(WapOperator):
    """Publishes what passed, and then fails if anything is held. The announcer sends the asset events."""

    template_fields = (*WapOperator.template_fields, "table", "batch")

    def __init__(self, *, table: str, batch: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table, self.batch = table, batch

    def call(self, project: "wap.Project", context: Context) -> str:
        batch = _batch_id(self.batch)
        self.log_report(report := project.table(self.table).publish(batch), context)
        if report.held:
            raise wap.Held(report)
        return batch


class WapWatchOperator(WapOperator):
    """Opens incidents for late data, and sends pending alerts. By default it covers every table."""

    template_fields = (*WapOperator.template_fields, "tables")

    def __init__(self, *, tables: str | Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tables = tables

    def call(self, project: "wap.Project", context: Context) -> dict[str, dict[str, int]]:
        watched = project.watch(*_listed(self.tables))
        for each in watched:
            self.log.info("%s: %d held, %d late, %d sent", each.table, each.held, each.late, each.sent)
        if failures := [f"{each.table}: {failure}" for each in watched for failure in each.failures]:
            raise (wap.ServiceError if any(each.outage for each in watched) else wap.UsageError)("\n".join(failures))
        return {each.table: {"held": each.held, "late": each.late, "sent": each.sent} for each in watched}


class WapGcOperator(WapOperator):
    """Removes batches past their retention, and returns the number of bytes. By default it covers every table."""

    template_fields = (*WapOperator.template_fields, "tables", "retention")

    def __init__(
        self, *, tables: str | Sequence[str] = (), retention: str | timedelta | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.tables, self.retention = tables, retention

    def call(self, project: "wap.Project", context: Context) -> int:
        removed = project.gc(*_listed(self.tables), retention=self.retention).removed
        for each in removed:
            self.log.info("Removed %s (%d bytes)", each.folder, each.bytes)
        return sum(each.bytes for each in removed)


def as_text(paths: Any) -> Any:
    """Turns each Path into text, as Airflow can neither store a Path nor render a template inside one."""
    if isinstance(paths, list | tuple):
        return [as_text(path) for path in paths]
    return os.fspath(paths) if isinstance(paths, os.PathLike) else paths


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _paths(source: Any) -> list[str]:
    """Flattens a source into paths. A mapped job gives a path, or a list of them, for each of its tasks."""
    if isinstance(source, str | os.PathLike) and os.fspath(source):
        return [os.fspath(source)]
    if isinstance(source, Sequence) and len(source):
        return [path for each in source if each != [] for path in _paths(each)]
    found = f"a {type(source).__name__}" if source else "empty"
    raise wap.UsageError(f"The source is {found}. Give a path or a list of paths, or have the job return them.")


def _batch_id(batch: Any) -> str:
    if not isinstance(batch, str) or not batch:
        found = f"a {type(batch).__name__}" if batch else "empty"
        raise wap.UsageError(f"The batch's id is {found}. Have the task that writes return what Table.write returns.")
    return batch
