"""Builds the results for rows that the table may have received before, with one function for each case."""

from dataclasses import replace

from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted

UPDATED = "updated"  # in the evidence, where rows that the table has were changed at their source


def added_under_another_recipe(batch: str) -> CheckResult:
    advice = f"To take them in under today's, roll batch {batch} back and send them again"
    return CheckResult(Kind.RESENT, None, Status.WARN, f"these rows went in under another recipe, and stay. {advice}")


def resent_rows(missing: int, *, safe: bool) -> CheckResult:
    gone = f"the batch was appended before, and a change outside wap has left it short of {counted(missing, 'row')}"
    if safe:
        return CheckResult(Kind.RESENT, None, Status.WARN, gone, missing, cause="rows_lost")
    advice = "If they were deleted, override. If they were updated this would double them, so run wap recheck"
    return _held(f"{gone}. {advice}")


def already_there(rows: int) -> CheckResult:
    message = f"its {counted(rows, 'row')} had been appended already, so none is added"
    return CheckResult(Kind.RESENT, None, Status.WARN, message, 0, cause="duplicates")


def only_new_rows(old: int, new: int) -> CheckResult:
    message = f"earlier batches from this source have brought {counted(old, 'row')}, so only the other {new:,} count"
    return CheckResult(Kind.RESENT, None, Status.PASS, message, new)


def merged_before(newer: str) -> CheckResult:
    advice = "To go back to its values, roll that one back, or send this one under a new batch id"
    message = f"it was merged before, and the newer batch {newer} stands. {advice}"
    return CheckResult(Kind.RESENT, None, Status.WARN, message)


def merged_in_part(newer: str) -> CheckResult:
    return _held(
        f"some of these files were merged before, and would undo the newer batch {newer}. Send only the new files, "
        "or override if these rows are meant to win"
    )


def file_rewritten(earlier: str) -> CheckResult:
    return _held(
        f"a file that {earlier} has brought now has other rows. If they correct those, roll that batch back or send "
        "the partition with --mode replace. If they are new ones, override"
    )


def rolled_back(missing: int) -> CheckResult:
    reason = "an earlier version of this source was rolled back, and may still be in this one"
    return _held(f"{reason}. {_choices(missing)}")


def updated_elsewhere(missing: int) -> CheckResult:
    return _held(f"the source has updated rows of another partition, which may have moved here. {_choices(missing)}")


def same_rows(earlier: str, rows: int) -> CheckResult:
    return _held(
        f"{earlier} has appended the very same {counted(rows, 'row')}. If this is a retry, wap discard gives it up. "
        "If the rows are new ones, give the write a batch_id (--batch-id), or override"
    )


def shared_rows(earlier: str, shared: int, missing: int) -> CheckResult:
    return _held(f"{earlier} has brought {shared:,} of these rows already. {_choices(missing)}")


def unknown_rows(shared: int, missing: int) -> CheckResult:
    there = f"{shared:,} of these rows are in the table, and the ledger does not know how they came"
    return _held(f"{there}. {_choices(missing)}")


def source_changed(earlier: str, missing: int) -> CheckResult:
    changed = f"{earlier} is in the table already, and its rows have since changed, there or in the source"
    held = _held(f"{changed}. Updated rows need --mode replace or merge. {_choices(missing)}")
    return replace(held, evidence={UPDATED: True})


def corrected_since(later: str) -> CheckResult:
    return _held(
        f"the same file has come with other rows, as {later}. If one corrects the other, wap discard gives "
        "this one up. If both are wanted, override"
    )


def replaced_after(replacement: str, missing: int) -> CheckResult:
    gone = f"these rows were appended before, and batch {replacement} has replaced the partition since"
    return _held(f"{gone}. {_choices(missing)}")


def ledger_behind(newer: str) -> CheckResult:
    return _held(
        f"the ledger was lost or restored, and the table's log shows that batch {newer} came after this one. "
        "If these rows are meant to win, override, or send them under a new batch id. If not, wap discard gives them up"
    )


def _choices(missing: int) -> str:
    override = f", and an override adds only the {counted(missing, 'row')} that the table lacks" if missing else ""
    return f"wap discard gives the batch up{override}"


def _held(message: str) -> CheckResult:
    return CheckResult(Kind.RESENT, None, Status.FAIL, message, cause="duplicates")
