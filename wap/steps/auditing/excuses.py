"""Rows that a person has let in do not hold what is appended to them, as long as no more fail."""

from collections import defaultdict
from dataclasses import replace

from wap.batch.model import Mode
from wap.batch.partition import PartitionKey
from wap.checks.model import Check
from wap.steps.auditing.candidates import Candidate
from wap.steps.auditing.examine import Examination, Results
from wap.steps.auditing.join import Joining
from wap.verdict.report import CheckResult, Status


def excused(joining: Joining, gate: Examination, checked: Results) -> Results:
    if joining.batch.mode is Mode.MERGE:  # it may put one failing row in the place of another
        return checked
    return {
        key: _excused(joining, gate, key, results) if any(each.holds for each in results) else results
        for key, results in checked.items()
    }


def _excused(joining: Joining, gate: Examination, key: PartitionKey, results: list[CheckResult]) -> list[CheckResult]:
    workspace, lineage = joining.workspace, joining.lineages[key]
    if not (lineage.signal and lineage.last and lineage.last.terms == workspace.terms.fingerprint):
        return results
    stood, found = defaultdict(list), []
    for earlier in workspace.ledger.audits.get(lineage.last.audit, [key]).partitions[key].checks:
        stood[earlier.check, earlier.column].append(earlier.unexpected)
    for check, result in zip(gate.checks, results, strict=True):
        counts = stood[check.name, check.column]
        before = counts.pop(0) if counts else None
        is_old = result.status is Status.FAIL and before and result.unexpected == before and _spares(gate, check, key)
        told = f"{result.message}, all let in earlier"
        found.append(replace(result, status=Status.WARN, message=told) if is_old else result)
    return found


def _spares(gate: Examination, check: Check, key: PartitionKey) -> bool:
    """Whether the new rows pass. The count alone tells that of a key, but a rule's may move with the clock."""
    rows = gate.scanner.rows
    if not (check.is_by_row and isinstance(rows, Candidate)):
        return check.name == "key"
    (result,) = replace(gate, checks=[check]).of(rows.new).run([key])[0][key]
    return result.unexpected == 0
