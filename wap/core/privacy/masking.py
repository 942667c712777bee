"""Takes values out of results that were stored before their column was marked sensitive."""

from collections.abc import Callable
from dataclasses import replace

from wap.core.contract.project import ResolvedContract
from wap.core.model.audit import Audit
from wap.core.model.report import DEFERRED, HIDDEN, CheckResult, Kind, PartitionReport, Status

_WITHOUT_FIGURES = ("metric", "other_column", "muted", "usual", DEFERRED)  # the evidence that later calls go by


def masked(audit: Audit, resolved: ResolvedContract) -> list[PartitionReport]:
    """Returns the audit's results as they may be shown under this contract, which may be newer than the audit."""
    if audit.terms == resolved.fingerprint or not resolved.contract.sensitive:
        return list(audit.partitions.values())

    def check(result: CheckResult) -> CheckResult:
        is_safe = result.column is not None and not may_quote(result, resolved.contract.is_sensitive)
        return replace(result if is_safe else without_values(result), sample=())

    return [replace(each, checks=tuple(map(check, each.checks))) for each in audit.partitions.values()]


def may_quote(result: CheckResult, is_sensitive: Callable[[str], bool]) -> bool:
    """Tells whether its message or its figures could have a value of a sensitive column."""
    if result.status is Status.ERROR:  # an engine's words may quote any column
        return True
    if result.kind is Kind.SCHEMA or result.status is Status.SKIPPED:
        return False
    if result.kind in (Kind.RECONCILE, Kind.PYTHON):  # its one column is not all that it can show
        return True
    if result.column is None:  # an aggregate or an expectation on several columns
        if result.kind is Kind.RULE:
            return result.observed is not None
        return result.kind is Kind.EXPECTATION and not result.check.startswith("expect_table_")
    return any(map(is_sensitive, filter(None, (result.column, result.evidence.get("other_column")))))


def without_values(result: CheckResult) -> CheckResult:
    evidence = {name: value for name, value in result.evidence.items() if name in _WITHOUT_FIGURES}
    return replace(result, message=HIDDEN, observed=None, evidence=evidence)
