"""A report on rows by themselves, for unit tests."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from wap.batch.partition import Selection
from wap.sources import open_source
from wap.steps.auditing.awareness import awareness_in
from wap.steps.auditing.judge import Occasion, judge
from wap.steps.validate import validate
from wap.steps.workspace import Workspace, scratch
from wap.steps.writing.intake import take_in, wanted_columns
from wap.verdict.report import Report


def check(
    workspace: Workspace, data: Any, partition: Mapping[str, object] | None, parameters: Mapping[str, Any]
) -> Report:
    """Stores nothing. Sample rows are not compared with the size or the history of real partitions."""
    validate(workspace, parameters, on_engine=True)
    table = workspace.snapshot()
    wanted, declared = wanted_columns(workspace, table), Selection.of(partition, workspace.contract.partition_by)
    with scratch(workspace.layout.staging(workspace.table), local=workspace.engine.is_local()) as folder:
        taken = take_in(workspace, open_source(data, wanted, workspace.layout.locate), wanted, declared, folder, {})
        occasion = Occasion(
            "check", datetime.now(UTC), parameters, table, None, awareness=awareness_in(workspace, taken)
        )
        judged = judge(workspace, taken.contents, occasion)
    return Report(workspace.table, None, tuple(judged.partitions.values()))
