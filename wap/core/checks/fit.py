"""Builds the results that say whether a partition fits the table. They need no scan, so publishing checks again."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.contract.changes import VALID_FROM, VALID_TO
from wap.core.contract.imputation import IMPUTED
from wap.core.contract.model import Contract
from wap.core.contract.paths import has_path
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted, first_few, shown
from wap.core.sql.evolution import FieldChange, can_take, field_changes, retypings
from wap.core.sql.nesting import FieldPath, dotted, type_at
from wap.core.sql.types import a_type, find_field, type_name

SMALLEST_REPLACEMENT = 0.5  # of the published rows; less than this is more likely late rows than a correction
_EMPTY = CheckResult(Kind.ROW_COUNT, None, Status.FAIL, "the partition has no rows", 0, cause="rows_lost")


def schema_results(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> list[CheckResult]:
    clashes = [_clash(batch.field(name), find_field(table, name)) for name in clashing_columns(batch, table)]
    found = {str(each.column).lower(): each for each in (*unstated_widenings(batch, contract, table), *clashes)}
    for column, status, message in _schema_changes(batch, contract, table):
        if column != IMPUTED:  # only a repair sends it
            found.setdefault(column.lower(), CheckResult(Kind.SCHEMA, column, status, message, cause="schema_change"))
    passed = CheckResult(Kind.SCHEMA, None, Status.PASS, "the columns and their types are right")
    return list(found.values()) or [passed]


def lacking_column(name: str) -> CheckResult:
    message = f"{name} is in the table, but not in the batch"
    return CheckResult(Kind.SCHEMA, name, Status.FAIL, message, cause="schema_change")


def _clash(sent: pa.Field, present: pa.Field, advice: str = "") -> CheckResult:
    types = {"batch": type_name(sent.type), "table": type_name(present.type)}
    message = f"{sent.name} is {a_type(sent.type)} in the batch, but {a_type(present.type)} in the table"
    if sent.type == present.type:
        message = f"{sent.name} has become {present.name} in the table since this batch was written. Send it again"
    elif lost := [each for each in field_changes(present.type, sent.type, (sent.name,)) if each.new is None]:
        advice = f". Send {dotted(lost[0].path)} too, if only as nulls"
    elif can_take(sent.type, present.type):
        advice = f". A table is never narrowed, so state {types['table']} under columns, and send the rows again"
    return CheckResult(Kind.SCHEMA, sent.name, Status.FAIL, message + advice, types, cause="schema_change")


def unstated_widenings(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> Iterator[CheckResult]:
    """Yields a failure for each wider type that the contract does not ask for, or that would rename partitions."""
    stated = pa.struct(contract.columns.items())
    for change in (each for each in retypings(table, batch) if each.widens) if table else ():
        sent, present = find_field(batch, change.path[0]), find_field(table, change.path[0])
        is_partition = change.path[0].lower() in map(str.lower, contract.partition_by)
        if is_partition and not kinds.is_integer(change.new):
            yield _clash(sent, present, ". A partition column can be widened only to a longer whole number")
        elif type_at(stated, _stated_as(change.path, contract)) != change.new:
            yield _clash(sent, present, ". To widen the table, state the batch's type under columns")


def _stated_as(path: FieldPath, contract: Contract) -> FieldPath:
    """Returns the path under which the contract states a type. A version's validity has that of `order_by`."""
    changes = contract.changes
    if changes and changes.history and path[0].lower() in (VALID_FROM, VALID_TO):
        return path[1:] or changes.order_by[:1]
    return path


def _schema_changes(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> Iterator[tuple[str, Status, str]]:
    stated, clashing = pa.struct(contract.table_columns.items()), clashing_columns(batch, table)
    for change in _changes(stated, batch, clashing):
        name, present = dotted(change.path), type_at(pa.struct(table), change.path) if table else None
        if change.new is None:
            yield name, Status.FAIL, f"{name} is in the contract, but not in the batch"
        # The table's own rows are judged in its types until a batch has widened it.
        elif change.retypes and not (change.new == present and can_take(change.new, change.old)):
            types = f"{a_type(change.new)} in the batch, but {a_type(change.old)} in the contract"
            yield name, Status.FAIL, f"{name} is {types}" + ". Send the rows again" * can_take(change.new, change.old)
    new = [FieldChange((f.name,), None, f.type) for f in batch if table and find_field(table, f.name) is None]
    for change in (*_changes(table or (), batch, clashing), *new):
        name = dotted(change.path)
        if change.new is None:
            yield name, Status.FAIL, lacking_column(name).message
        elif change.retypes:
            types = f"from {type_name(change.old)} to {type_name(change.new)}"
            yield name, Status.WARN, f"{name} has a wider type, and publishing widens the table {types}"
        elif contract.new_columns == "fail" and type_at(stated, change.path) is None:
            yield name, Status.FAIL, f"{name} is a new column. To accept it, list it under columns"
        else:
            yield name, Status.WARN, f"{name} is a new column, and publishing adds it to the table"
    for name in contract.anomalies.columns:
        if find_field(batch, name) is None:
            yield name, Status.WARN, f"{name} has a sensitivity under anomalies, but is not in the batch"
    for name in contract.sensitive:
        if not has_path(batch, name) and not (contract.changes and contract.changes.leaves_out(name)):
            yield name, Status.WARN, f"{name} is sensitive but not in the batch, so unknown columns are hidden too"


def _changes(fields: Iterable[pa.Field], batch: pa.Schema, clashing: Container[str]) -> Iterator[FieldChange]:
    """Yields how the batch differs in these columns. A clash is reported once, for its whole column."""
    for field in fields:
        if (sent := find_field(batch, field.name)) is None:
            yield FieldChange((field.name,), field.type, None)
        elif sent.name not in clashing:
            yield from field_changes(field.type, sent.type, (field.name,))


def clashing_columns(batch: pa.Schema, table: pa.Schema | None) -> list[str]:
    """Lists the batch's columns that the table would misread, even once it has grown. No override can publish those."""
    pairs = [(sent, find_field(table, sent.name)) for sent in batch] if table is not None else []
    differing = ((sent, present) for sent, present in pairs if present and not sent.equals(present))
    return [sent.name for sent, own in differing if own.name != sent.name or not can_take(own.type, sent.type)]


def partition_results(
    key: PartitionKey, rows: int, replaces: int, *, declared: bool, if_empty: CheckResult = _EMPTY
) -> list[CheckResult]:
    results = [_row_count(rows, replaces, declared) if rows else if_empty]
    for column, text in key.parts:
        if text == "":
            message = f"{column} is an empty string, which names no partition. Send null, or a value"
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
        f"the batch lacks {first_few(others, '; ')}, whose old rows would stay. To replace all of {scope}, state "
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
        f"--partition names only a part of {scope}, but replace_by would also empty {first_few(others, '; ')}. "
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


def overtaken(newer: str) -> CheckResult:
    message = f"batch {newer} was sent later, and has added rows that this would wipe out. Send this again, then those"
    return CheckResult(Kind.OVERTAKEN, None, Status.FAIL, message, cause="late")


def too_few_rows(rows: int, replaces: int) -> CheckResult:
    message = (
        f"{counted(rows, 'row')} would replace the {replaces:,} that are published. "
        "If that is meant, declare the partition with --partition, or override. Late rows need --mode append"
    )
    return CheckResult(Kind.ROW_COUNT, None, Status.FAIL, message, rows, cause="rows_lost")


def no_rows(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> CheckResult:
    """Returns the result of a partition that has no rows."""
    if not contract.allow_empty:
        return _EMPTY
    stated = pa.schema(contract.columns.items())
    if not table and (guessed := [name for name in batch.names if find_field(stated, name) is None]):
        advice = "State it under columns, or publish rows first"
        return replace(_EMPTY, message=f"{_EMPTY.message} to give {guessed[0]} its type in a new table. {advice}")
    return replace(_EMPTY, status=Status.PASS, message=f"{_EMPTY.message}, which allow_empty permits", cause=None)


def _row_count(rows: int, replaces: int, declared: bool) -> CheckResult:
    if rows < replaces * SMALLEST_REPLACEMENT and not declared:
        return too_few_rows(rows, replaces)
    return CheckResult(Kind.ROW_COUNT, None, Status.PASS, f"the partition has {counted(rows, 'row')}", rows)
