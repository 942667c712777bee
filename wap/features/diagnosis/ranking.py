"""Weighs the suspicions of a case against each other, and sets them beside the checks that failed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from wap.core.model.incident import Cause, causes_of
from wap.core.model.report import Kind
from wap.features.diagnosis import pairs, renames, rows, spelling, units, values
from wap.features.diagnosis.case import Case, Suspicion

# Each compares a sample with its neighbours.
_DETECTORS = (
    rows.stale,
    rows.duplicates,
    rows.rows_lost,
    rows.segment_lost,
    pairs.swapped_columns,
    units.unit_change,
    spelling.format_change,
    values.nulls,
    values.default_value,
    values.outliers,
    values.shift,
)
_FINDING = 2.5  # the weight of an anomaly's own suggestion
_SOMETHING_ELSE = 3.0  # the weight of all causes that are not named
_TEMPERATURE = 0.4  # fitted, with the one above, so that confidences match how often causes were right
_WORTH_NAMING = 0.03
_MOST_NAMED = 4
_EXPLAINING = 6.0  # the weight from which a fault accounts for a failed check on its column
_DEEPER = ("swapped_columns", "unit_change", "format_change", "default_value")


def suspicions_of(case: Case) -> list[Suspicion]:
    """Runs the detectors. It returns one suspicion of each kind for a column, the weightiest first."""
    found = [each for detector in _DETECTORS if case.can_compare for each in detector(case)]
    best: dict[tuple[str, str | None], Suspicion] = {}
    for each in sorted([*found, *_from_anomalies(case)], key=lambda each: (-round(each.weight, 6), each.kind)):
        best.setdefault((each.kind, each.column), _vetted(case, each, best.values()))
    return [*renames.renamed_column(case), *best.values()]


def _vetted(case: Case, own: Suspicion, weightier: Iterable[Suspicion]) -> Suspicion:
    """Objects to a fix unless it is for the likeliest fault of a column for which the partition is held."""
    columns = _columns(own)
    if own.fix is None or own.fix.objection or not columns:
        return own
    objection = next((f"{e.kind} is the likelier cause" for e in weightier if columns & _columns(e)), None)
    if not any(map(case.is_held_for, columns)):
        objection = f"the audit only warns of {own.column}"
    return replace(own, fix=replace(own.fix, objection=objection))


def _from_anomalies(case: Case) -> Iterator[Suspicion]:
    anomalies = causes_of(tuple(check for check in case.checks if check.kind is Kind.ANOMALY))
    for rank, cause in enumerate(anomalies):
        column = None if cause.kind in ("stale", "duplicates") and rank else cause.column
        yield Suspicion(cause.kind, column, _FINDING + (1 if rank == 0 else -rank / 4), cause.evidence)


def ranked(case: Case, suspicions: Sequence[Suspicion]) -> tuple[Cause, ...]:
    """Ranks the causes. A failed check is certain, and comes first unless a fault accounts for it."""
    stated = causes_of(tuple(check for check in case.checks if check.kind is not Kind.ANOMALY))
    renamed = [each for each in suspicions if each.kind == "renamed_column"]
    rivals = [each for each in suspicions if each.kind != "renamed_column"]
    weighed = [(each, _chances([each.weight])[0]) for each in renamed]
    weighed += list(zip(rivals, _chances([each.weight for each in rivals]), strict=True))[:_MOST_NAMED]
    has_anomaly = any(check.holds and check.kind is Kind.ANOMALY for check in case.checks)
    first, last, accounted = list[Cause](), list[Cause](), set[str]()
    for each, chance in weighed:
        cause, columns = Cause(each.kind, each.column, each.evidence, each.against, round(chance, 3)), _columns(each)
        # A second fault, in columns of its own, is named however much likelier the first is.
        stands = each.weight >= _EXPLAINING and bool(columns) and not columns & accounted
        accounted |= columns
        if each in renamed:
            first.append(replace(cause, sent_as=each.other))
        elif stands and not last and each.kind in _DEEPER and any(map(case.is_held_for, columns)):
            first.append(cause)
        elif stands or (has_anomaly and (chance >= _WORTH_NAMING or not (first or last))):
            last.append(cause)
    certain = [Cause(c.kind, c.column, c.evidence, (), None if c.kind == "unknown" else 1.0) for c in stated]
    named = {(cause.kind, cause.column) for cause in certain}
    return (*first, *certain, *(cause for cause in last if (cause.kind, cause.column) not in named))


def _columns(suspicion: Suspicion) -> set[str]:
    return {name for name in (suspicion.column, suspicion.other) if name}


def _chances(weights: Sequence[float]) -> list[float]:
    odds = [math.exp((weight - _SOMETHING_ELSE) / _TEMPERATURE) for weight in weights]
    return [min(each / (1 + sum(odds)), 0.99) for each in odds]
