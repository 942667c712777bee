"""Builds the results that are particular to a change feed, and to a merge of some columns."""

from collections.abc import Sequence

import pyarrow as pa

from wap.core.contract.changes import CHANGE_TYPE
from wap.core.contract.model import Contract
from wap.core.model.batch import Mode
from wap.core.model.feed import is_from_delta
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted
from wap.core.sql.types import find_field
from wap.core.sql.user_sql import columns_read, parse_condition

FEWEST_UNUSUAL_DELETES = 50  # in a small table, any share is ordinary
RECENT_BATCHES = 200  # whose deletes tell what is usual; enough to take in a weekly purge of an hourly feed
_KNOWN_AFTER = 10  # batches; before that, only a gross share is held
_GROSS_SHARE, _SMALL_SHARE = 0.5, 0.05  # of the table's keys
_TIMES_THE_MOST = 3


def misread_feed(contract: Contract, mode: Mode, sent: pa.Schema, table: pa.Schema | None) -> list[CheckResult]:
    """Holds a change feed whose deletes would be published as rows."""
    if (changes := contract.changes) is None:
        keeps_it = is_from_delta(pa.schema([*(table or ()), *contract.columns.items()]))
        if mode is not Mode.MERGE or keeps_it or not is_from_delta(sent):
            return []
        advice = (
            "To apply them, state changes: {order_by: _commit_version} in the contract. "
            f"To keep them as rows, list {CHANGE_TYPE} under columns"
        )
    else:
        read = columns_read(parse_condition(changes.delete_when)) if changes.delete_when else []
        is_feed = any(map(changes.leaves_out, sent.names)) or any(find_field(sent, name) for name in read)
        if mode not in (Mode.REPLACE, Mode.APPEND) or not is_feed:
            return []
        advice = f"Send them without --mode {mode}, or override if they are the table's own rows"
    message = f"the rows are changes, and their deletes would be published as live rows. {advice}"
    return [CheckResult(Kind.CHANGES, None, Status.FAIL, message, cause="contract_change")]


def rival_changes(count: int, order_by: Sequence[str]) -> CheckResult:
    message = (
        f"{counted(count, 'change')} cannot be put in order, as a different change has the same key and "
        f"{', '.join(order_by)}. Send the right one at a later position, or add a column to order_by that tells them "
        "apart"
    )
    return CheckResult(Kind.JOINING, None, Status.FAIL, message, count, cause="duplicates")


def unplaced_changes(count: int, names: Sequence[str]) -> CheckResult:
    message = f"{counted(count, 'change')} cannot be applied, for a null in {' or '.join(names)}. Send them with one"
    return CheckResult(Kind.JOINING, None, Status.FAIL, message, count, cause="nulls")


def deletes_from_nowhere(count: int, column: str) -> CheckResult:
    message = (
        f"{counted(count, 'delete')} would find no row, as {column} is null and key_scope is partition. "
        f"Send {column} with each delete, or state key_scope: table"
    )
    return CheckResult(Kind.KEY_SCOPE, column, Status.FAIL, message, count, cause="nulls")


def may_be_outdated(count: int) -> CheckResult:
    message = (
        f"{counted(count, 'change')} may be older than one that was applied, which the ledger no longer tells, as it "
        "was lost or restored. Override to apply them all the same"
    )
    return CheckResult(Kind.CHANGES, None, Status.FAIL, message, count, cause="late")


def forgotten(folder: str) -> CheckResult:
    message = (
        f"the deletes and positions in {folder} were changed or removed, so an old change could undo a newer one. "
        "Restore that folder, or override to go on without it"
    )
    return CheckResult(Kind.CHANGES, None, Status.FAIL, message, cause="infrastructure")


def new_keys_in_part(count: int, lacking: Sequence[str]) -> CheckResult:
    message = f"the batch lacks {', '.join(lacking):.200}, which is null in the {counted(count, 'row')} that it adds"
    return CheckResult(Kind.SCHEMA, None, Status.WARN, message, cause="nulls")


def left_out_by_some(name: str) -> CheckResult:
    message = (
        f"only some records have {name}, and the others would make it null. "
        "Send records with the same keys in one batch, or override if null is meant"
    )
    return CheckResult(Kind.SCHEMA, name, Status.FAIL, message, cause="nulls")


def unusual_deletes(deleted: int, keys: int, earlier: Sequence[float], *, muted: bool) -> list[CheckResult]:
    """Holds a batch that deletes a far larger share of the table's keys than any of the `earlier` ones did."""
    share, most = deleted / keys, max(earlier, default=0)
    limit = max(_SMALL_SHARE if len(earlier) >= _KNOWN_AFTER else _GROSS_SHARE, _TIMES_THE_MOST * most)
    if share <= limit:
        return []
    usual = f"the most in {counted(len(earlier), 'earlier merge')} was {most:.1%}"
    message = f"the batch deletes {deleted:,} of the table's {keys:,} keys ({share:.1%}){f'; {usual}' * bool(earlier)}"
    evidence = {"metric": "deletes", "expected": [0, limit], "history": len(earlier)}
    status = Status.WARN if muted else Status.FAIL
    return [CheckResult(Kind.ANOMALY, None, status, message, share, cause="rows_lost", evidence=evidence)]
