"""Shares a table's checks between a merge's own rows and the rows that it leaves, where their columns differ."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa

from wap.core.checks.model import Check, Outcome
from wap.core.checks.plan import plan_checks
from wap.core.checks.scope import UNKNOWN, Scope, hidden_columns
from wap.core.contract.project import ResolvedContract
from wap.core.errors import CheckError
from wap.core.model.feed import delete_condition, with_lacking


@dataclass(frozen=True)
class Split:
    scope: Scope  # of the rows that are left
    gate: list[Check]  # on those rows
    quarantine: list[Check]  # on the merge's own rows, but for its deletes
    feed: list[Check]  # on all of its own rows
    in_table: dict[int, Check]  # the quarantine rules that the table has the columns for, by position


def split_for_merge(
    resolved: ResolvedContract, sent: Scope, schema: pa.Schema, checks: Sequence[Check], *, merging: bool
) -> Split:
    """Gives each of `checks` to the rows that have its columns. Rows that are no merge's skip those of a feed."""
    contract, changes, ids = resolved.contract, resolved.contract.changes, {check.id for check in checks}
    scope = replace(sent, schema=schema, hidden=hidden_columns(contract, schema) | sent.hidden & set(schema.names))
    rows_only = sent
    if changes and merging:
        with suppress(CheckError):  # the merge reports it
            rows_only = replace(sent, judged=f"NOT {sent.condition(delete_condition(changes, sent.schema))[0]}")
    elif changes:
        unknown = pa.schema((name, UNKNOWN) for name in (*changes.left_out, *changes.order_by))
        rows_only = replace(sent, schema=with_lacking(sent.schema, unknown))
    planned = zip(*(plan_checks(resolved, each) for each in (scope, sent, rows_only)), strict=True)
    split = Split(scope, [], [], [], {})
    for left, own, of_rows in (each for each in planned if each[0].id in ids):
        if of_rows.metrics and not (left.metrics or merging):
            continue
        if of_rows.on_fail == "quarantine":
            split.in_table.update({len(split.quarantine): left} if left.metrics else {})
            split.quarantine.append(of_rows)
        elif left.on_fail == "quarantine":
            split.gate.append(_holding(left))
        elif own.metrics and not left.metrics:
            split.feed.append(own)
        else:
            split.gate.append(left)
    return split


def _holding(check: Check) -> Check:
    """Makes a quarantine rule hold for any row, as one that needs the table's columns cannot set a sent row aside."""

    def judge(*values: object) -> Outcome:
        outcome = check.judge(*values)
        return replace(outcome, passed=not outcome.unexpected)

    return replace(check, judge=judge, on_fail="hold")
