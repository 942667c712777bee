"""Whether a partition fits the table as it now stands. These need no scan, so a publication asks them again."""

from collections.abc import Iterator

import pyarrow as pa

from wap.batch.partition import PartitionKey
from wap.contract.imputation import IMPUTED
from wap.contract.model import Contract
from wap.contract.paths import has_path
from wap.sql.types import find_field, type_name
from wap.verdict.report import OVERTAKEN, CheckResult, Status
from wap.verdict.words import counted

SMALLEST_REPLACEMENT = 0.5  # of the published rows; less than this is more likely late rows than a correction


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
        found[name.lower()] = CheckResult("schema", name, Status.FAIL, message, clash, cause="schema_change")
    for column, status, message in _schema_changes(batch, contract, table):
        if column != IMPUTED:  # only a repair sends it
            found.setdefault(column.lower(), CheckResult("schema", column, status, message, cause="schema_change"))
    return list(found.values()) or [CheckResult("schema", None, Status.PASS, "the columns and their types are right")]


def _schema_changes(batch: pa.Schema, contract: Contract, table: pa.Schema | None) -> Iterator[tuple[str, Status, str]]:
    required = pa.schema(contract.columns.items())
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
        if not has_path(batch, name):
            yield name, Status.WARN, f"{name} is sensitive but not in the batch, so unknown columns are hidden too"


def clashing_columns(batch: pa.Schema, table: pa.Schema | None) -> list[str]:
    """The batch's columns that the table would misread. No override can publish those."""
    pairs = [(sent, find_field(table, sent.name)) for sent in batch] if table is not None else []
    return [sent.name for sent, present in pairs if present and (present.name, present.type) != (sent.name, sent.type)]


def partition_results(key: PartitionKey, rows: int, replaces: int, *, declared: bool) -> list[CheckResult]:
    results = [_row_count(rows, replaces, declared)]
    for column, text in key.parts:
        if text == "":
            message = f"{column} is an empty string, which Delta would turn into null. Send null, or a value"
            results.append(CheckResult("partition_value", column, Status.FAIL, message, cause="nulls"))
    return results


def cannot_join(reason: str) -> CheckResult:
    message = f"the rows cannot be added to the table's, as {reason}"
    return CheckResult("joining", None, Status.FAIL, message, cause="schema_change")


def late_rows(rows: int, late: str) -> CheckResult:
    status = {"accept": Status.PASS, "warn": Status.WARN, "hold": Status.FAIL}[late]
    message = f"{counted(rows, 'row')} came after the partition was complete"
    return CheckResult("late_rows", None, status, message, rows, cause=None if status is Status.PASS else "late")


def added_under_another_recipe(batch: str) -> CheckResult:
    advice = f"To take them in under today's, roll batch {batch} back and send them again"
    return CheckResult("resent_rows", None, Status.WARN, f"these rows went in under another recipe, and stay. {advice}")


def resent_rows(missing: int, *, safe: bool) -> CheckResult:
    gone = f"the batch was appended before, and a change outside wap has left it short of {counted(missing, 'row')}"
    if safe:
        return CheckResult("resent_rows", None, Status.WARN, gone, missing, cause="rows_lost")
    message = f"{gone}. If they were deleted, override. If they were updated this would double them, so run wap recheck"
    return CheckResult("resent_rows", None, Status.FAIL, message, missing, cause="duplicates")


def already_there(rows: int) -> CheckResult:
    message = f"its {counted(rows, 'row')} had been appended already, so none is added"
    return CheckResult("resent_rows", None, Status.WARN, message, 0, cause="duplicates")


def overtaken(newer: str) -> CheckResult:
    message = f"batch {newer} was sent later, and has added rows that this would wipe out. Send this again, then those"
    return CheckResult(OVERTAKEN, None, Status.FAIL, message, cause="late")


def _row_count(rows: int, replaces: int, declared: bool) -> CheckResult:
    if rows == 0:
        message = "the partition has no rows"
    elif rows < replaces * SMALLEST_REPLACEMENT and not declared:
        message = (
            f"{counted(rows, 'row')} would replace the {replaces:,} that are published. "
            "If that is meant, declare the partition with --partition, or override. Late rows need --mode append"
        )
    else:
        return CheckResult("row_count", None, Status.PASS, f"the partition has {counted(rows, 'row')}", rows)
    return CheckResult("row_count", None, Status.FAIL, message, rows, cause="rows_lost")
