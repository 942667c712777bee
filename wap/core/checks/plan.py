"""Turns a table's terms into its checks. Each is resolved alone, so that a broken one errors alone."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from wap.core.checks.expectations import expectation_check
from wap.core.checks.model import Check, Outcome, broken
from wap.core.checks.row_checks import key_check, reference_check, rule_check
from wap.core.checks.scope import Scope
from wap.core.contract.project import ResolvedContract
from wap.core.contract.suite import Suite
from wap.core.errors import CheckError
from wap.core.model.report import Kind


@dataclass(frozen=True)
class StatedCheck:
    kind: Kind
    name: str
    column: str | None
    place: str
    build: Callable[[Scope], Check]
    suite: str | None = None


def stated_checks(terms: ResolvedContract) -> Iterator[StatedCheck]:
    contract, place = terms.contract, f"The contract of {terms.table}"
    if contract.key:
        yield StatedCheck(Kind.KEY, "key", None, f"{place}, key", partial(key_check, key=contract.key))
    for name, rule in contract.rules.items():
        yield StatedCheck(Kind.RULE, name, None, f"{place}, rule {name}", partial(rule_check, name=name, rule=rule))
    for name, reference in contract.references.items():
        build = partial(reference_check, name=name, reference=reference, own_table=terms.table)
        yield StatedCheck(Kind.REFERENCES, "references", name, f"{place}, reference {name}", build)
    for suite in terms.suites:
        if not suite.expectations:
            yield StatedCheck(
                Kind.SUITE, "suite", None, f"{place}, suite {suite.name}", partial(_empty_suite, suite=suite)
            )
        for stated in suite.expectations:
            column = stated.kwargs.get("column")
            build = partial(expectation_check, stated=stated, suite=suite)
            yield StatedCheck(
                Kind.EXPECTATION,
                stated.type,
                column if isinstance(column, str) else None,
                stated.place,
                build,
                suite.name,
            )


def plan_checks(terms: ResolvedContract, scope: Scope) -> list[Check]:
    checks, budget, seen = [], terms.contract.budget, Counter[str]()
    for stated in stated_checks(terms):
        seen[label := f"{stated.name} of {stated.column}" if stated.column else stated.name] += 1
        id_ = f"{label} #{seen[label]}" if seen[label] > 1 else label
        try:
            check = stated.build(scope)
        except CheckError as error:
            checks.append(replace(broken(stated.name, stated.column, error), id=id_, kind=stated.kind))
            continue
        named = budget and stated.kind is not Kind.KEY and (stated.name in budget.soft or stated.suite in budget.soft)
        checks.append(
            replace(
                check, id=id_, kind=stated.kind, soft=check.on_fail == "warn" or bool(named and check.on_fail == "hold")
            )
        )
    return checks


def _empty_suite(_: Scope, suite: Suite) -> Check:
    outcome = Outcome(False, f"the suite {suite.name} has no expectations, so it checked nothing")
    return Check("suite", None, (), lambda: outcome, on_fail="warn", cause="contract_change")
