"""Backtest: what a contract would have held. It stores nothing."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.adapters.sources import open_source
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.model.batch import Contents, Mode
from wap.core.model.partition import PartitionKey, Selection, in_order
from wap.core.model.report import PartitionReport
from wap.core.profile.history import history_needed
from wap.core.profile.timeline import in_time_order
from wap.features.onboarding.backtest_report import Backtest, Trial
from wap.gate.arguments import require_count
from wap.gate.audit.history import history_of
from wap.gate.audit.in_place import in_place, table_rows
from wap.gate.audit.ingest import awareness_in, awareness_of
from wap.gate.audit.judge import Occasion, judge
from wap.gate.context import Workspace, scratch
from wap.gate.reaudit import held_batches
from wap.gate.state.row_counts import rows_present
from wap.gate.validate import validate
from wap.gate.write.intake import take_in, wanted_columns
from wap.gate.write.write import batch_contents

log = logging.getLogger(__name__)


def backtest(workspace: Workspace, data: Any, last: int | None, parameters: Mapping[str, Any]) -> Backtest:
    """Of `data` or, with none, of the table's partitions and those that are held."""
    require_count("--last", last)
    validate(workspace, parameters, on_engine=True)
    occasion = Occasion("backtest", datetime.now(UTC), parameters, None, partial(history_of, workspace))
    table = workspace.snapshot()
    if data is not None:
        return Backtest(workspace.table, tuple(_of_source(workspace, data, last, replace(occasion, table=table))))
    held = list(_of_held(workspace, replace(occasion, table=table)))
    published = () if held and table is None else _of_table(workspace, table, last, occasion)
    return Backtest(workspace.table, (*published, *held))


def _latest(keys: Iterable[PartitionKey], last: int | None) -> list[PartitionKey]:
    return in_time_order(keys)[-(last or 0) :]


def _of_table(workspace: Workspace, table: Snapshot | None, last: int | None, occasion: Occasion) -> Iterator[Trial]:
    rows = table_rows(workspace, table)
    entries = {entry.key: entry for entry in workspace.ledger.history.entered()} if workspace.has_ledger else {}
    tried = set(_latest(rows.files, last))
    unknown = [key for key in in_time_order(rows.files) if key not in tried and key not in entries]
    rows = rows.only(in_order({*tried, *(unknown[i] for i in history_needed(unknown, tried))}))
    log.info("Auditing %d partitions in place", len(rows.files))
    # Each counts as history whatever its verdict, so a lasting change shows once, as it would with an override.
    normal = {key for key in rows.files if key not in entries or not entries[key].excluded}
    occasion = replace(occasion, standing=normal, unlearnt=rows.files.keys() - normal)
    with in_place(workspace, rows) as subject:
        partitions = judge(workspace, subject, occasion).partitions if rows.files else {}
    return (Trial(partition, "published") for key, partition in partitions.items() if key in tried)


def _as_sent(
    workspace: Workspace, contents: Contents, occasion: Occasion, mode: Mode
) -> dict[PartitionKey, PartitionReport]:
    """Rows that would be added to a partition are judged without those that it has."""
    replaced = {} if mode.adds else rows_present(workspace, occasion.table, contents.keys, {})
    return judge(workspace, contents, replace(occasion, replaced=replaced)).partitions


def _of_held(workspace: Workspace, occasion: Occasion) -> Iterator[Trial]:
    for batch, keys in held_batches(workspace) if workspace.has_ledger else ():
        if batch.mode is Mode.RECHECK:  # its rows are the table's own
            continue
        with scratch(workspace.folder(batch)) as folder:
            contents = replace(batch_contents(workspace, batch).only(keys), folder=folder)
            aware = replace(occasion, awareness=awareness_of(workspace, batch, keys))
            judged = _as_sent(workspace, contents, aware, batch.mode)
            yield from (Trial(found, "held", batch.id) for found in judged.values())


def _of_source(workspace: Workspace, data: Any, last: int | None, occasion: Occasion) -> Iterator[Trial]:
    wanted = wanted_columns(workspace, occasion.table)
    with scratch(workspace.layout.staging(workspace.table)) as folder:
        taken = take_in(
            workspace, open_source(data, wanted, workspace.layout.locate), wanted, Selection({}), folder, {}
        )
        occasion = replace(occasion, awareness=awareness_in(workspace, taken))
        partitions = _as_sent(workspace, taken.contents, occasion, Mode(workspace.contract.mode))
    return (Trial(partitions[key], None) for key in _latest(partitions, last))
