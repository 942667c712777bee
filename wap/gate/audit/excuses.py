"""Keeps the failing rows that a person has let in from holding later additions, as long as no more rows fail."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from wap.core.checks.model import Check
from wap.core.model.batch import Mode, Rows
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.gate.audit.join import Joining
from wap.gate.audit.runner import CheckRunner, Results


def excused(joining: Joining, runner: CheckRunner, sent: Callable[[], Rows], checked: Results) -> Results:
    """Turns into warnings the failures that only rows let in earlier cause. `sent` gives the batch's own rows."""
    return {
        key: _excused(joining, runner, sent, key, results) if any(each.holds for each in results) else results
        for key, results in checked.items()
    }


def _excused(
    joining: Joining, runner: CheckRunner, sent: Callable[[], Rows], key: PartitionKey, results: list[CheckResult]
) -> list[CheckResult]:
    ctx, history = joining.ctx, joining.histories[key]
    if not (history.signal and history.last and history.last.terms == ctx.resolved.fingerprint):
        return results
    accepted, found = defaultdict(list), []
    for earlier in ctx.ledger.audits.get(history.last.audit, [key]).partitions[key].checks:
        accepted[earlier.identity].append(earlier.unexpected)
    for check, result in zip(runner.checks, results, strict=True):
        counts = accepted[result.identity]
        before = counts.pop(0) if counts else None
        is_old = before and _is_excused(joining, runner.of(sent()), check, key, result, before)
        message = f"{result.message}, all let in earlier"
        found.append(replace(result, status=Status.WARN, message=message) if is_old else result)
    return found


def _is_excused(
    joining: Joining, sent: CheckRunner, check: Check, key: PartitionKey, result: CheckResult, before: int
) -> bool:
    """Tells whether the new rows pass, and no more of the old ones fail. A merge may mend some of those."""
    merging = joining.batch.mode is Mode.MERGE
    if not result.unexpected or result.unexpected > before or (result.unexpected < before and not merging):
        return False
    if result.status is not Status.FAIL or not (check.is_by_row or check.kind is Kind.KEY):
        return False
    (own,) = replace(sent, checks=[check]).run([key])[0][key]
    return own.unexpected == 0
