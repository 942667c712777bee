"""The task group that puts write, audit and publish after a user's job."""

from typing import Any, Self

from airflow.sdk import TaskGroup

from wap.airflow.hook import Folder
from wap.airflow.operators import Named, WapAuditOperator, WapPublishOperator, WapWriteOperator
from wap.core.errors import UsageError


class WapTaskGroup(TaskGroup):
    """Audits and publishes after a job. Make the job's tasks inside it, and end with `write` or `written`.

    with WapTaskGroup("orders") as gate:
        gate.write(extract(), partition={"day": "{{ ds }}"})
    """

    def __init__(
        self,
        table: str,
        *,
        group_id: str | None = None,
        wap_conn_id: str | None = None,
        project: Folder = None,
        engine: str | None = None,
        parameters: Named = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(group_id=group_id or table.replace(".", "_"), **kwargs)
        stated = {"table": table, "wap_conn_id": wap_conn_id, "project": project, "engine": engine}
        self._shared: dict[str, Any] = {name: value for name, value in stated.items() if value}  # else default_args
        self._parameters, self._is_gated = parameters, False

    def write(self, source: Any, **options: Any) -> WapPublishOperator:
        """Adds write, audit and publish for paths, or for a task's output. `options` go to WapWriteOperator."""
        job = self._job()
        write = WapWriteOperator(task_id="write", task_group=self, source=source, **self._shared, **options)
        write.set_upstream(job)
        return self.written(write.output)

    def written(self, batch: Any) -> WapPublishOperator:
        """Adds audit and publish for a batch that the job writes itself. `batch` is its id, or a task's output."""
        job, shared = self._job(), {"task_group": self, **self._shared}
        audit = WapAuditOperator(task_id="audit", batch=batch, parameters=self._parameters, **shared)
        audit.set_upstream(job)
        self._is_gated = True
        return WapPublishOperator(task_id="publish", batch=audit.output, **shared)

    def _job(self) -> list[Any]:
        if self._is_gated:
            raise UsageError(f"The task group {self.group_id} has its batch already. Give each batch its own group.")
        return list(self.get_leaves())

    def __enter__(self) -> Self:
        super().__enter__()
        return self

    def __exit__(self, type_: Any, error: Any, traceback: Any) -> None:
        super().__exit__(type_, error, traceback)
        if error is None and not self._is_gated:
            raise UsageError(
                f"The task group {self.group_id} would publish nothing. End it with .write(paths) or .written(batch)."
            )
