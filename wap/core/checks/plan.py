"""Turns a table's contract into its checks. Each is built alone, so that a broken one does not stop the others."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from wap.core.checks.expectations import expectation_check
from wap.core.checks.model import Check, Outcome
from wap.core.checks.python_checks import functions_in, python_check
from wap.core.checks.reconcile import reconcile_check
from wap.core.checks.row_checks import key_check, reference_check, rule_check
from wap.core.checks.scope import Scope
from wap.core.checks.whole_checks import aggregate_check, freshness_check
from wap.core.contract.project import CheckFile, ResolvedContract
from wap.core.contract.suite import Suite
from wap.core.errors import CheckError
from wap.core.model.report import Kind


@dataclass(frozen=True)
class StatedCheck:
    """A check as the contract or a suite states it, before it is built for a batch's columns."""

    kind: Kind
    name: str
    column: str | None
    place: str
    build: Callable[[Scope], Check]
    suite: str | None = None  # or its file of Python checks


def stated_checks(resolved: ResolvedContract) -> Iterator[StatedCheck]:
    contract, place = resolved.contract, f"The contract of {resolved.table}"
    if contract.key:
        unique = partial(key_check, key=contract.key, row_key=contract.row_key)
        yield StatedCheck(Kind.KEY, "key", None, f"{place}, key", unique)
    for name, rule in contract.rules.items():
        build = partial(aggregate_check if rule.is_aggregate else rule_check, name=name, rule=rule)
        yield StatedCheck(Kind.RULE, name, None, f"{place}, rule {name}", build)
    for name, freshness in contract.freshness.items():
        build = partial(freshness_check, name=name, freshness=freshness, zone=contract.timezone)
        yield StatedCheck(Kind.FRESHNESS, "freshness", name, f"{place}, freshness of {name}", build)
    for name, entry in contract.reconcile.items():
        build = partial(reconcile_check, name=name, stated=entry, own_table=resolved.table)
        yield StatedCheck(Kind.RECONCILE, name, None, f"{place}, reconciliation {name}", build)
    for file in resolved.code:
        yield from _functions(file, place)
    for name, reference in contract.references.items():
        build = partial(reference_check, name=name, reference=reference, own_table=resolved.table)
        yield StatedCheck(Kind.REFERENCES, "references", name, f"{place}, reference {name}", build)
    for suite in resolved.suites:
        if not suite.expectations:
            build = partial(_empty_suite, suite=suite)
            yield StatedCheck(Kind.SUITE, "suite", None, f"{place}, suite {suite.name}", build)
        for stated in suite.expectations:
            column = named if isinstance(named := stated.kwargs.get("column"), str) else None
            build = partial(expectation_check, stated=stated, suite=suite)
            yield StatedCheck(Kind.EXPECTATION, stated.type, column, stated.place, build, suite.name)


def _functions(file: CheckFile, place: str) -> Iterator[StatedCheck]:
    try:
        names = list(functions_in(file))
    except CheckError:
        names = [file.name]  # building it gives the error
    for name in names:
        where = f"{place}, {file.name}" + f", check {name}" * (name != file.name)
        yield StatedCheck(Kind.PYTHON, name, None, where, partial(python_check, file=file, name=name), file.name)


def plan_checks(resolved: ResolvedContract, scope: Scope) -> list[Check]:
    """Builds every stated check for a batch. One that cannot be built becomes a check that reports its error."""
    checks, budget, seen = [], resolved.contract.budget, Counter[str]()
    for stated in stated_checks(resolved):
        seen[label := f"{stated.name} of {stated.column}" if stated.column else stated.name] += 1
        id_ = f"{label} #{seen[label]}" if seen[label] > 1 else label
        try:
            check = stated.build(scope)
        except CheckError as error:
            checks.append(Check(stated.name, stated.column, (), partial(_raise, error), id=id_, kind=stated.kind))
            continue
        named = budget and stated.kind is not Kind.KEY and (stated.name in budget.soft or stated.suite in budget.soft)
        soft = check.on_fail == "warn" or bool(named and check.on_fail == "hold")
        checks.append(replace(check, id=id_, kind=stated.kind, soft=soft))
    return checks


def _raise(error: CheckError) -> Outcome:
    raise CheckError(str(error))


def _empty_suite(_: Scope, suite: Suite) -> Check:
    outcome = Outcome(False, f"the suite {suite.name} has no expectations, so it checked nothing")
    return Check("suite", None, (), lambda: outcome, on_fail="warn", cause="contract_change")
