"""A report on rows by themselves, for unit tests."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from wap.adapters.sources import open_source
from wap.core.model.partition import Selection
from wap.core.model.report import Report
from wap.gate.audit.ingest import awareness_in
from wap.gate.audit.judge import Occasion, judge
from wap.gate.context import Workspace, scratch
from wap.gate.validate import validate
from wap.gate.write.intake import take_in, wanted_columns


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
