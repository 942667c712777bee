"""Gathers what the page shows of one partition: its checks, failing rows and past, and what to run next."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wap.adapters.ledger.survey import Facts, PartitionVerdict, SignalSummary
from wap.core.errors import UsageError
from wap.core.model.batch import Mode
from wap.core.model.partition_history import PartitionHistory, follow
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import CheckResult, FailingRow, Kind, PartitionReport, Status
from wap.core.model.rollback_plan import plan_rollback
from wap.core.model.words import as_options
from wap.core.privacy.masking import masked
from wap.features.incidents.masking import contract_for_masking
from wap.gate.context import TableContext
from wap.reporting.board import State, Tile
from wap.reporting.partition_events import PartitionEvent, past_of
from wap.reporting.rows import has_failing_rows

_DECISION = "--by NAME --reason TEXT"
_PAST_SHOWN = 50  # events; a table with no partitions has two for each run that it ever had
_ORDER = [Status.FAIL, Status.ERROR, Status.WARN, Status.SKIPPED, Status.PASS]


@dataclass(frozen=True)
class PartitionDetails:
    tile: Tile
    checks: Sequence[CheckResult]  # the worst first
    quarantined: int
    commands: Sequence[tuple[str, str]]
    past: Sequence[PartitionEvent]
    readable: SignalSummary | None  # what readers get, which may be another batch's rows
    batches: int  # that those rows came from
    fate: PartitionEvent | None
    undoable: str | None  # the batch that can be rolled back

    @property
    def is_overridable(self) -> bool:
        return not any(check.bars_override for check in self.checks)

    @property
    def rows(self) -> list[FailingRow]:
        """The sampled failing rows, each once, though it is in the sample of every check that it fails."""
        return list({repr(row): row for check in self.checks for row in check.sample}.values())

    def suspects(self, row: FailingRow | None = None) -> set[str]:
        """Returns the columns of the checks that `row` fails or, by default, that any row fails."""
        failed = (check for check in self.checks if check.sample and (row is None or check.check in row.checks))
        return {check.column for check in failed if check.column}

    @property
    def columns(self) -> list[str]:
        suspects = self.suspects()
        return sorted({name: None for each in self.rows for name in each.row}, key=lambda name: name not in suspects)

    @property
    def has_failing_rows(self) -> bool:
        return any(map(has_failing_rows, self.checks))


def details_of(ctx: TableContext, facts: Facts, tile: Tile) -> PartitionDetails:
    ledger, report = ctx.ledger, tile.judged and _masked_report(ctx, tile.judged)
    checks = sorted(report.checks if report else (), key=lambda check: _ORDER.index(check.status))
    history = PartitionHistory.of(ledger.versions.of([tile.key], ledger.signals.marks().table_id).get(tile.key, []))
    past, readable = past_of(ledger, facts, tile.key), facts.signals.get(tile.key)
    batches = len({each.batch for each in history.since_replacement if each.mode is not Mode.RECHECK})
    undoable = _undoable(history) if tile.signal and not tile.incident else None
    env = f" --env {shlex.quote(ctx.layout.env)}" if ctx.layout.env else ""
    commands = [(purpose, command + env) for purpose, command in _commands(ctx.name, tile, checks, history, undoable)]
    quarantined, fate = report.quarantined if report else 0, _fate(tile, history, past)
    return PartitionDetails(tile, checks, quarantined, commands, past[:_PAST_SHOWN], readable, batches, fate, undoable)


def _undoable(history: PartitionHistory) -> str | None:
    """Returns the batch that a rollback of the partition would undo, if there is one."""
    brought = (each for each in reversed(history.versions) if each.mode is not Mode.RECHECK or each.change.unvouched)
    with suppress(UsageError):
        if (last := next(brought, None)) and plan_rollback(history, last.batch):
            return last.batch
    return None


def _undoing(history: PartitionHistory, batch: str) -> PartitionVersion | None:
    """Returns the rollback that took the batch out of the partition, unless the batch is back."""
    live: list[PartitionVersion] = []
    found, is_in = None, False
    for entry in history.all_versions:
        follow(live, entry)
        if entry.batch == batch:
            found, is_in = None, True
        elif is_in and entry.mode is Mode.ROLLBACK and all(each.batch != batch for each in live):
            found, is_in = entry, False
    return found


def _fate(tile: Tile, history: PartitionHistory, past: Sequence[PartitionEvent]) -> PartitionEvent | None:
    """Returns the decision or the withdrawal that explains why the partition, or this batch of it, is as it is."""
    if tile.incident:
        return None
    if tile.given_up:
        return next((each for each in past if each.at == tile.given_up.closed_at and each.by), None)
    if tile.judged and not tile.signal and (rollback := _undoing(history, tile.judged.batch)):
        return next((each for each in past if (each.event, each.at) == ("rolled_back", rollback.at)), None)
    if not (tile.signal or tile.state is State.UNPUBLISHED):
        return None
    last = next((each for each in past if each.event != "audited"), None)
    return last if last and (last.by or last.event in ("rolled_back", "withdrawn")) else None


def _commands(
    name: str, tile: Tile, checks: Sequence[CheckResult], history: PartitionHistory, undoable: str | None
) -> Iterator[tuple[str, str]]:
    table, key = shlex.quote(name), as_options(tile.key)
    repair = [("Try a repair", f"wap repair {table} --incident {tile.incident.id} --dry-run")] if tile.incident else []
    if tile.state is State.LATE:
        yield from repair
        yield "Send the rows", f"wap run {table} SOURCE"
        if tile.incident:
            yield "If they will not come", f"wap dismiss {table} {tile.incident.id} {_DECISION}"
    if tile.judged is None:
        return
    batch = shlex.quote(tile.judged.batch)
    is_unusual = any(check.kind is Kind.ANOMALY and check.status in (Status.FAIL, Status.WARN) for check in checks)
    if any(map(has_failing_rows, checks)) and not tile.judged.shadow:
        yield "See every failing row", f"wap rows {table} {batch}{key}"
    if is_unusual:
        yield "See what changed", f"wap diff {table}{f' --batch {batch}' * (not tile.judged.shadow)}{key}"
    if tile.state is State.HELD:
        yield from repair
        yield "Send a fix", f"wap run {table} SOURCE"
        if not any(check.bars_override for check in checks):
            yield "Publish anyway", f"wap override {table} {batch}{key} {_DECISION}"
        yield "Give it up", f"wap discard {table} {batch}{key} {_DECISION}"
    elif tile.signal:
        yield "See its profile", f"wap profile {table}{key}"
        if undoable:  # with no batch named, a partition that was just rolled back would stay as it is
            yield "Take it back", f"wap rollback {table} --batch {shlex.quote(undoable)}{key} {_DECISION}"
    elif not any(check.holds for check in checks):
        was_last = (rollback := _undoing(history, tile.judged.batch)) and rollback is history.rollback
        if was_last or tile.state is State.UNPUBLISHED:
            yield "Publish it", f"wap publish {table} {batch}{key}"


def _masked_report(ctx: TableContext, judged: PartitionVerdict) -> PartitionReport:
    """Returns the partition's report, without anything that the current contract calls sensitive."""
    audit = ctx.ledger.audits.get(judged.audit, only=[judged.key])
    if not ctx.contract.sensitive:
        return audit.partitions[judged.key]
    return masked(audit, contract_for_masking(ctx, audit))[0]
