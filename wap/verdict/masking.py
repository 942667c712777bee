"""Stored results, for a contract that may have made columns sensitive since."""

from dataclasses import replace

from wap.contract.project import Terms
from wap.verdict.audit import Audit
from wap.verdict.report import HIDDEN, CheckResult, PartitionReport


def masked(audit: Audit, terms: Terms) -> list[PartitionReport]:
    if audit.terms == terms.fingerprint or not terms.contract.sensitive:
        return list(audit.partitions.values())

    def check(result: CheckResult) -> CheckResult:
        if result.column is None or terms.contract.is_sensitive(result.column):
            return replace(result, message=HIDDEN, observed=None, sample=(), evidence={})
        return replace(result, sample=())

    return [replace(each, checks=tuple(map(check, each.checks))) for each in audit.partitions.values()]
