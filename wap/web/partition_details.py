"""Gathers what the page shows of one partition: its checks, failing rows and past, and what to run next."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wap.adapters.ledger.survey import Facts, PartitionVerdict
from wap.core.model.report import CheckResult, FailingRow, Kind, PartitionReport, Status
from wap.core.model.words import as_options
from wap.core.privacy.masking import masked
from wap.features.incidents.masking import contract_for_masking
from wap.gate.context import TableContext
from wap.reporting.board import State, Tile
from wap.reporting.partition_events import PartitionEvent, past_of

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
        return _has_failing_rows(self.checks)


def details_of(ctx: TableContext, facts: Facts, tile: Tile) -> PartitionDetails:
    report = tile.judged and _masked_report(ctx, tile.judged)
    checks = sorted(report.checks if report else (), key=lambda check: _ORDER.index(check.status))
    commands = list(_commands(ctx.name, tile, checks))
    past = past_of(ctx.ledger, facts, tile.key)[:_PAST_SHOWN]
    return PartitionDetails(tile, checks, report.quarantined if report else 0, commands, past)


def _has_failing_rows(checks: Sequence[CheckResult]) -> bool:
    return any(check.sample or (check.unexpected and check.status is not Status.PASS) for check in checks)


def _commands(name: str, tile: Tile, checks: Sequence[CheckResult]) -> Iterator[tuple[str, str]]:
    table, key = shlex.quote(name), as_options(tile.key)
    repair = [("Try a repair", f"wap repair {table} --incident {tile.incident.id} --dry-run")] if tile.incident else []
    if tile.state is State.LATE and tile.incident:
        yield from repair
        yield "Send the rows", f"wap run {table} SOURCE"
        yield "If they will not come", f"wap dismiss {table} {tile.incident.id} {_DECISION}"
    if tile.judged is None:
        return
    batch = shlex.quote(tile.judged.batch)
    is_unusual = any(check.kind is Kind.ANOMALY and check.status in (Status.FAIL, Status.WARN) for check in checks)
    if _has_failing_rows(checks) and not tile.judged.shadow:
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
        yield "Take it back", f"wap rollback {table}{key} {_DECISION}"
    elif tile.state is State.UNPUBLISHED and not any(check.holds for check in checks):
        yield "Publish its batch", f"wap publish {table} {batch}"


def _masked_report(ctx: TableContext, judged: PartitionVerdict) -> PartitionReport:
    """Returns the partition's report, without anything that the current contract calls sensitive."""
    audit = ctx.ledger.audits.get(judged.audit, only=[judged.key])
    if not ctx.contract.sensitive:
        return audit.partitions[judged.key]
    return masked(audit, contract_for_masking(ctx, audit))[0]
