"""Builds the results that say whether a partition fits the table. They need no scan, so publishing checks again."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from wap.core.contract.imputation import IMPUTED
from wap.core.contract.model import Contract
from wap.core.contract.paths import has_path
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted, shown
from wap.core.sql.types import find_field, type_name

SMALLEST_REPLACEMENT = 0.5  # of the published rows; less than this is more likely late rows than a correction
_NAMED = 5  # partitions, in a message


def schema_results(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> list[CheckResult]:
    found = {}
    for name in clashing_columns(batch, table):
        sent, present = (find_field(schema, name) for schema in (batch, table))
        assert sent and present
        ours, theirs = type_name(sent.type), type_name(present.type)
        message = f"{name} is a {ours} in the batch, but a {theirs} in the table"
        if ours == theirs:
            message = f"{name} has become {present.name} in the table since this batch was written. Send it again"
        clash = {"batch": ours, "table": theirs}
        found[name.lower()] = CheckResult(Kind.SCHEMA, name, Status.FAIL, message, clash, cause="schema_change")
    for column, status, message in _schema_changes(batch, contract, table):
        if column != IMPUTED:  # only a repair sends it
            found.setdefault(column.lower(), CheckResult(Kind.SCHEMA, column, status, message, cause="schema_change"))
    passed = CheckResult(Kind.SCHEMA, None, Status.PASS, "the columns and their types are right")
    return list(found.values()) or [passed]


def _schema_changes(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> Iterator[tuple[str, Status, str]]:
    required = pa.schema(contract.table_columns.items())
    for owner, fields in (("the contract", required), ("the table", table or ())):
        for field in fields:
            if (sent := find_field(batch, field.name)) is None:
                yield field.name, Status.FAIL, f"{field.name} is in {owner}, but not in the batch"
            elif sent.type != field.type:
                types = f"a {type_name(sent.type)} in the batch, but a {type_name(field.type)} in {owner}"
                yield field.name, Status.FAIL, f"{field.name} is {types}"
    for field in batch if table else ():
        if find_field(table, field.name) is None:
            if contract.new_columns == "fail" and find_field(required, field.name) is None:
                yield field.name, Status.FAIL, f"{field.name} is a new column. To accept it, list it under columns"
            else:
                yield field.name, Status.WARN, f"{field.name} is a new column, and publishing adds it to the table"
    for name in contract.anomalies.columns:
        if find_field(batch, name) is None:
            yield name, Status.WARN, f"{name} has a sensitivity under anomalies, but is not in the batch"
    for name in contract.sensitive:
        if not has_path(batch, name) and not (contract.changes and contract.changes.leaves_out(name)):
            yield name, Status.WARN, f"{name} is sensitive but not in the batch, so unknown columns are hidden too"


def clashing_columns(batch: pa.Schema, table: pa.Schema | None) -> list[str]:
    """Lists the batch's columns that the table would misread. No override can publish those."""
    pairs = [(sent, find_field(table, sent.name)) for sent in batch] if table is not None else []
    return [sent.name for sent, present in pairs if present and (present.name, present.type) != (sent.name, sent.type)]


def partition_results(key: PartitionKey, rows: int, replaces: int, *, declared: bool) -> list[CheckResult]:
    results = [_row_count(rows, replaces, declared)]
    for column, text in key.parts:
        if text == "":
            message = f"{column} is an empty string, which Delta would turn into null. Send null, or a value"
            results.append(CheckResult(Kind.PARTITION_VALUE, column, Status.FAIL, message, cause="nulls"))
    return results


def cannot_join(reason: str) -> CheckResult:
    message = f"the rows cannot be added to the table's, as {reason}"
    return CheckResult(Kind.JOINING, None, Status.FAIL, message, cause="schema_change")


def late_rows(rows: int, late: str) -> CheckResult:
    status = {"accept": Status.PASS, "warn": Status.WARN, "hold": Status.FAIL}[late]
    message = f"{counted(rows, 'row')} came after the partition was complete"
    return CheckResult(Kind.LATE_ROWS, None, status, message, rows, cause=None if status is Status.PASS else "late")


def emptied() -> CheckResult:
    return CheckResult(Kind.ROW_COUNT, None, Status.PASS, "the batch leaves the partition with no rows", 0)


def left_behind(scope: PartitionKey, others: Sequence[PartitionKey], partition_by: Sequence[str]) -> CheckResult:
    message = (
        f"the batch lacks {_first_few(others)}, whose old rows would stay. To replace all of {scope}, state "
        f"replace_by: [{', '.join(scope.columns)}] in the contract. To keep them, state "
        f"replace_by: [{', '.join(partition_by)}]"
    )
    return CheckResult(Kind.REPLACE_BY, None, Status.FAIL, message, len(others), cause="rows_lost")


def partly_replaced(scope: PartitionKey, newer: str, partition_by: Sequence[str]) -> CheckResult:
    message = (
        f"the newer batch {newer} has replaced {scope}, and lacks this partition. If that batch has all of {scope}, "
        f"state replace_by: [{', '.join(scope.columns)}] in the contract. To publish these rows beside it, state "
        f"replace_by: [{', '.join(partition_by)}]"
    )
    return CheckResult(Kind.REPLACE_BY, None, Status.FAIL, message, cause="rows_lost")


def narrower_than_scope(scope: PartitionKey, others: Sequence[PartitionKey]) -> CheckResult:
    message = (
        f"--partition names only a part of {scope}, but replace_by would also empty {_first_few(others)}. "
        "Send all of it, or override to empty them"
    )
    return CheckResult(Kind.REPLACE_BY, None, Status.FAIL, message, len(others), cause="rows_lost")


def replaced_since(newer: str, scope: PartitionKey) -> CheckResult:
    message = f"batch {newer} was sent later, and has replaced all of {scope}. Discard these rows, or override"
    return CheckResult(Kind.REPLACE_BY, None, Status.FAIL, message, cause="late")


def key_elsewhere(
    key: Sequence[str], example: Mapping[str, object] | None, count: int, other: PartitionKey | None, *, stated: bool
) -> CheckResult:
    which = ", ".join(f"{name} {shown(value)}" for name, value in example.items()) if example else "a key"
    where = f"is in {other}" if other else "is in another partition of this batch too"
    advice = "key_scope is table, so send each key once" + (", or merge it to move its row" if other else "")
    if not stated:
        advice = (
            "If a row can move, state key_scope: table in the contract, and it leaves its old partition. "
            "If each partition has keys of its own, state key_scope: partition"
        )
    message = f"{which} {where}{f', as are {count - 1:,} more' if count > 1 else ''}. {advice}"
    column = key[0] if len(key) == 1 else None
    return CheckResult(Kind.KEY_SCOPE, column, Status.FAIL, message, count, cause="duplicates")


def _first_few(keys: Sequence[PartitionKey]) -> str:
    return "; ".join(map(str, keys[:_NAMED])) + (f" and {len(keys) - _NAMED:,} more" if keys[_NAMED:] else "")


def overtaken(newer: str) -> CheckResult:
    message = f"batch {newer} was sent later, and has added rows that this would wipe out. Send this again, then those"
    return CheckResult(Kind.OVERTAKEN, None, Status.FAIL, message, cause="late")


def too_few_rows(rows: int, replaces: int) -> CheckResult:
    message = (
        f"{counted(rows, 'row')} would replace the {replaces:,} that are published. "
        "If that is meant, declare the partition with --partition, or override. Late rows need --mode append"
    )
    return CheckResult(Kind.ROW_COUNT, None, Status.FAIL, message, rows, cause="rows_lost")


def _row_count(rows: int, replaces: int, declared: bool) -> CheckResult:
    if rows == 0:
        return CheckResult(Kind.ROW_COUNT, None, Status.FAIL, "the partition has no rows", rows, cause="rows_lost")
    if rows < replaces * SMALLEST_REPLACEMENT and not declared:
        return too_few_rows(rows, replaces)
    return CheckResult(Kind.ROW_COUNT, None, Status.PASS, f"the partition has {counted(rows, 'row')}", rows)
