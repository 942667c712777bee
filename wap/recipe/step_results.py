"""Judges what each step of a standing recipe did to a partition against what it usually does."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import median

from wap.core.contract.model import QUARANTINE_MOSTLY
from wap.core.model.recipe_step import Step
from wap.core.model.report import CheckResult, Kind, Status
from wap.core.model.words import counted
from wap.recipe.model import Recipe

History = Mapping[str, Sequence[Step]]  # by a step's id: what it did to published partitions, the latest first
_WARNING, _ALARMING = 2, 3  # times the usual share of rows
_ALARMING_RISE = 0.1  # of all rows; a step that touches fewer more than usual cannot spoil a partition
_SIGMAS, _FEW_ROWS = 4, 3  # of chance variation, and rows that are never a sign
# These only respell or move values, so doing more of it loses nothing.
_HARMLESS = ("rename", "add", "cast", "swap", "normalise", "rescale")


def usual_shares(step: Step, history: History, recipe: Recipe) -> tuple[float, float] | None:
    """Returns the median and the latest share of rows, lower first, so one accepted partition sets a new normal."""
    shares = [each.touched / each.before.rows for each in history.get(step.id, ()) if each.before.rows]
    if not shares:
        shares = [each.changes.rows / each.changes.of for each in recipe if each.id == step.id and each.changes]
    return (min(shares[0], median(shares)), max(shares[0], median(shares))) if shares else None


def is_alarming(op: str, share: float, usual: float) -> bool:
    """Tells whether a step touched so many more rows than usual that the partition must be held."""
    halfway = (1 + usual) / 2  # to all rows, as a large share cannot treble
    return op not in _HARMLESS and share > max(min(_ALARMING * usual, halfway), usual + _ALARMING_RISE)


def step_results(
    steps: Sequence[Step], history: History, recipe: Recipe, outdated: Collection[str]
) -> list[CheckResult]:
    """Returns a summary, and a result for each unusual step. `outdated` steps would now change correct values."""
    found: list[CheckResult] = []
    for step in steps:
        usual = usual_shares(step, history, recipe)
        if step.touched and step.id in outdated:
            found.append(_result(step, Status.FAIL, "by a limit that the contract no longer has", max(usual or [0])))
        else:
            found += _unusual(step, usual)
    changed, removed = sum(step.changed for step in steps), sum(step.removed for step in steps)
    set_aside = sum(step.removed for step in steps if step.op == "quarantine")
    message = f"the recipe made {counted(changed, 'change')}, and took out {counted(removed, 'row')}"
    status = Status.WARN if set_aside else Status.PASS
    return [CheckResult(Kind.RECIPE, None, status, message, changed, set_aside or None), *found]


def could_not_run(reason: str) -> CheckResult:
    message = f"{reason} The rows are as they were sent"
    return CheckResult(Kind.RECIPE, None, Status.ERROR, message, cause="schema_change")


def _unusual(step: Step, usual: tuple[float, float] | None) -> Iterator[CheckResult]:
    rows, touched = step.before.rows, step.touched
    if usual is None:
        if step.op == "quarantine" and touched > max(rows * (1 - QUARANTINE_MOSTLY), _FEW_ROWS):
            yield _result(step, Status.FAIL, "and so many are the source's to mend", None)
        return
    low, high = usual
    if touched > rows * high + _noise(rows, high):
        if is_alarming(step.op, touched / rows, high):
            yield _result(step, Status.FAIL, f"far above its usual {high:.1%}", high)
        elif touched > rows * min(_WARNING * high, (1 + high) / 2):
            yield _result(step, Status.WARN, f"above its usual {high:.1%}", high)
    elif touched < min(rows * low - _noise(rows, low), rows * low / _WARNING):
        yield _result(step, Status.WARN, f"below its usual {low:.1%}", low)


def _noise(rows: int, share: float) -> float:
    return _SIGMAS * math.sqrt(rows * share * (1 - share)) + _FEW_ROWS


def _result(step: Step, status: Status, verdict: str, usual: float | None) -> CheckResult:
    share, on = step.touched / step.before.rows, f" on {step.column}" if step.column else ""
    message = f"{step.op}{on} touched {step.touched:,} of {counted(step.before.rows, 'row')} ({share:.1%}), {verdict}"
    cause = {"deduplicate": "duplicates", "impute": "nulls", "quarantine": "rule_violation"}.get(step.op, "shift")
    observed, evidence = round(share, 4), {"step": step.id, "usual": usual}
    return CheckResult(Kind.RECIPE, step.column, status, message, observed, step.touched, cause, evidence=evidence)
