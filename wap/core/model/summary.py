"""A report for a person: what was held, why, a few of the rows, and what to run next."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wap.core.model.report import Kind
from wap.core.model.words import as_options, counted, shown
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.core.model.report import CheckResult, FailingRow, PartitionReport, Report

# Enough to see a pattern, and few enough for one screen.
_PARTITIONS, _CHECKS, _ROWS, _CELLS, _WARNINGS = 5, 4, 2, 6, 3


def summarise(report: "Report") -> str:
    if report.rollback:
        told = (f"{p.key} ({counted(p.rows, 'row')}): {p.checks[0].message}" for p in report.partitions)
        return "\n".join(map(printable, [f"{report.table}:", *told, *_downstream(report)]))
    lines, word = [_headline(report)], "failed" if report.trial else "held"
    for partition in report.held[:_PARTITIONS]:
        lines += ["", *_held(partition, word.upper())]
    if rest := report.held[_PARTITIONS:]:
        keys = "; ".join(str(partition.key) for partition in rest[:_PARTITIONS])
        lines += ["", f"Also {word}: {keys}{f' and {len(rest) - _PARTITIONS} more' if rest[_PARTITIONS:] else ''}"]
    for section in (list(_warnings(report)), list(_next_steps(report))):
        lines += ["", *section] if section else []
    return "\n".join(map(printable, lines))


def _downstream(report: "Report") -> Iterator[str]:
    by_table: dict[str, list[CheckResult]] = {}
    for check in (
        check for partition in report.partitions for check in partition.checks if check.kind is Kind.DOWNSTREAM
    ):
        by_table.setdefault(check.evidence["table"], []).append(check)
    for table, checks in by_table.items():
        signals = counted(sum(len(check.evidence["keys"]) for check in checks), "signal")
        yield f"{table} has lost {signals}, until its job builds them again" if checks[1:] else checks[0].message


def _headline(report: "Report") -> str:
    if report.adds and not report.partitions:
        return f"{report.table}: the source has no new rows, so nothing changes"
    states = Counter("failed" if report.trial and p.held else _state(p) for p in report.partitions)
    tally = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items(), reverse=True))
    rows = counted(sum(partition.rows for partition in report.partitions), "row")
    quarantined = sum(partition.quarantined for partition in report.partitions)
    return (
        f"{report.table}{f', batch {report.batch}' if report.batch else ''}: "
        f"{rows} in {counted(len(report.partitions), 'partition')}: {tally}"
    ) + (f"; {counted(quarantined, 'row')} quarantined" if quarantined else "")


def _state(partition: "PartitionReport") -> str:
    if partition.overridden_by:
        return f"published by {partition.overridden_by}'s override"
    if partition.repaired_in:
        return "published once repaired"
    if partition.discarded:
        return "discarded"
    if partition.adopted:
        return "adopted"
    if partition.held:
        return "failing now, but published earlier" if partition.published else "held"
    if partition.superseded_by:
        return f"left alone, as the newer batch {partition.superseded_by} has replaced them"
    if partition.vacated and partition.published:
        return "emptied" if partition.checks[0].observed == 0 else "with rows moved out"
    return "published" if partition.published else "passed"


def _held(partition: "PartitionReport", word: str) -> Iterator[str]:
    yield f"{word} {partition.key} ({counted(partition.rows, 'row')})"
    if partition.held_with:
        yield f"  it passed, but is published only together with {' and '.join(partition.held_with)}"
    reasons = [check for check in partition.checks if check.holds]
    for check in reasons[:_CHECKS]:
        yield f"  {check.check}{' could not run' if check.status == 'error' else ''}: {check.message}"
        yield from (f"      {_row(row, check)}" for row in check.sample[:_ROWS])
    if reasons[_CHECKS:]:
        yield f"  and {counted(len(reasons) - _CHECKS, 'more check')}"


def _row(failing: "FailingRow", check: "CheckResult") -> str:
    names = sorted(failing.row, key=lambda name: name not in check.message.split() and name != check.column)
    cells = ", ".join(f"{name}={shown(failing.row[name])}" for name in names[:_CELLS])
    return f"{failing.origin + ': ' if failing.origin else ''}{cells}{', ...' if names[_CELLS:] else ''}"


def _warnings(report: "Report") -> Iterator[str]:
    seen: dict[tuple[str, str | None], list[tuple[PartitionReport, CheckResult]]] = {}
    for partition in report.partitions:
        for check in partition.checks:
            if check.status == "warn":
                seen.setdefault((check.check, check.column), []).append((partition, check))
    # The contract's own checks come before anomalies, which nobody asked for by name.
    ranked = sorted(seen.values(), key=lambda found: (found[0][1].kind is Kind.ANOMALY, -len(found)))
    for (partition, check), *others in ranked[:_WARNINGS]:
        more = len({other.key for other, _ in others} - {partition.key})
        elsewhere = f" and {more:,} more" if more else ""
        yield f"WARN {partition.key}{elsewhere}: {check.check}: {check.message}"
    if ranked[_WARNINGS:]:
        yield f"     and {counted(len(ranked) - _WARNINGS, 'more kind')} of warning; --json has them all"


def _next_steps(report: "Report") -> Iterator[str]:
    table = shlex.quote(report.table)
    unusual = next((p for p in report.held if any(c.holds and c.kind is Kind.ANOMALY for c in p.checks)), None)
    if report.trial and unusual:
        yield f"See what changed:  wap diff {table}{as_options(unusual.key)}"
        yield f"If it is right:    wap include {table}{as_options(unusual.key)} --by NAME --reason TEXT"
        yield f"And then:          wap shadow {table} --again"
    if report.batch is None:
        return
    if left := {id_ for partition in report.partitions if not partition.held for id_ in partition.deferred}:
        yield f"Run the rest:    wap settle {table}    ({counted(len(left), 'check')} left out for the budget)"
    batch = shlex.join([report.table, report.batch])
    if any(check.sample for partition in report.partitions for check in partition.checks):
        yield f"See the rows:    wap rows {batch}"
    if unusual:
        yield f"See the change:  wap diff {table} --batch {shlex.quote(report.batch)}{as_options(unusual.key)}"
    if any(_state(partition) == "passed" for partition in report.partitions):
        yield f"Publish:         wap publish {batch}"
    if failed := [partition for partition in report.held if not partition.held_with]:
        yield f"Try a repair:    wap repair {table} --dry-run"
        yield f"Send a fix:      wap run {table} SOURCE{', with only the held partitions' * report.adds}"
    if failed and report.adds:
        yield f"Give these up:   wap discard {batch} --by NAME --reason TEXT"
    if partition := next((p for p in failed if not any(check.bars_override for check in p.checks)), None):
        yield f"Publish anyway:  wap override {batch}{as_options(partition.key)} --by NAME --reason TEXT"
    if partition and unusual:
        yield "                 Add --one-off if it will not recur. If the change is here to stay, override the first"
        yield f"                 day of it that `wap incidents {table}` lists, then run: wap reaudit {table}"
