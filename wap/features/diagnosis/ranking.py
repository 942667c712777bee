"""Tests the suspicions of a case, weighs them against each other and against `unknown`, and ranks the causes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from wap.core.model.incident import Cause, causes_of
from wap.core.model.report import Kind
from wap.core.profile.vectors import Vector
from wap.features.diagnosis import losses, pairs, relations, renames, rows, spelling, units, values
from wap.features.diagnosis.case import Case, Suspicion
from wap.features.diagnosis.evidence import Evidence
from wap.features.diagnosis.places import changed_segment, placed

# Each compares a sample with its neighbours, and says what fault would make the difference.
_OF_ROWS = (
    *(rows.stale, rows.duplicates, losses.rows_lost, losses.segment_lost),
    *(pairs.swapped_columns, relations.misaligned, values.outliers),
)
_OF_VALUES = (
    units.unit_change,
    spelling.format_change,
    values.less_detail,
    values.nulls,
    values.default_value,
    values.shift,
)
_IN_A_SEGMENT = (*_OF_VALUES, pairs.swapped_columns)
_SEGMENTED = 2  # suspect columns, for each of which one segment is looked at
_FINDING = 2.5  # the weight of an anomaly's own suggestion
# These three were fitted so that confidences match how often causes were right, on kinds of fault left out of the fit.
_UNKNOWN = 4.5  # the weight of all causes that are not named
_TEMPERATURE = 0.4
_UNEXPLAINED = 4.0  # is taken off a suspicion that explains no finding
_MOSTLY_UNEXPLAINED = 0.55  # of the findings; a suspicion that leaves more ranks below `unknown`
_WORTH_TESTING = 1.0  # a suspicion that is further behind the best than this has little chance
_WORTH_NAMING = 0.03
_SUREST, _SUREST_OF_UNKNOWN = 0.98, 0.5  # not knowing is no cause to act on
_SUREST_OF_A_PART = 0.75  # a cause that leaves a hold unexplained has been right about this often
_MOST_NAMED = 4
_EXPLAINING = 6.0  # the weight from which a fault accounts for a failed check on its column
_DEEPER = ("swapped_columns", "unit_change", "format_change", "default_value")


def suspicions_of(case: Case) -> list[Suspicion]:
    """Returns one tested suspicion of each kind for a column, the weightiest first."""
    best: dict[tuple[str, str | None], Suspicion] = {}
    for each in _by_weight(_tested(case, [*_proposed(case), *_from_anomalies(case)])):
        best.setdefault((each.kind, each.column), _vetted(case, each, best.values()))
    return [*renames.renamed_column(case), *best.values()]


def _by_weight(suspicions: Iterable[Suspicion]) -> list[Suspicion]:
    return sorted(suspicions, key=lambda each: (-round(each.weight, 6), each.kind))


def _proposed(case: Case) -> Iterator[Suspicion]:
    if not case.can_compare:
        return
    yield from (whole := [each for suspect in (*_OF_ROWS, *_OF_VALUES) for each in suspect(case)])
    # A fix of spellings or nulls leaves right values alone, so that of the whole column serves for a segment.
    fixes = {
        (each.kind, each.column): each.fix for each in whole if each.fix and each.kind in ("format_change", "nulls")
    }
    for name in [name for name in case.suspects if case.is_held_for(name)][:_SEGMENTED]:
        if (segment := changed_segment(case, name)) and (inside := segment.inside(case).about(name)).suspects:
            found = placed(case, segment, (each for suspect in _IN_A_SEGMENT for each in suspect(inside)))
            yield from (replace(each, fix=fixes.get((each.kind, each.column), each.fix)) for each in found)


def _tested(case: Case, suspicions: Sequence[Suspicion]) -> Iterator[Suspicion]:
    """Lowers each suspicion by the findings that it leaves unexplained."""
    evidence, tested = Evidence(case), list[tuple[Suspicion, Vector]]()
    reached: dict[tuple[str, str | None], float] = {("unknown", None): _UNKNOWN}
    if not evidence.findings or not case.can_compare:
        yield from suspicions
        return
    for each in _by_weight(suspicions):
        if each.weight <= reached.get((each.kind, each.column), -math.inf):  # a like one has done better already
            continue
        if each.weight < min(max(reached.values()) - _WORTH_TESTING, _EXPLAINING):
            each = replace(each, undo=None, replay=None)
        tested.append((each, explained := evidence.explained_by(each)))
        identity = each.kind, each.column
        reached[identity] = max(reached.get(identity, -math.inf), _lowered(each, evidence, explained).weight)
    for each, own in tested:
        # A second fault, in columns of its own, answers for its own findings.
        beside = [
            theirs
            for other, theirs in tested
            if _are_separate(each, other) and evidence.weights @ (own - theirs).clip(min=0) > 0.9
        ]
        yield _lowered(each, evidence, np.max([own, *beside], axis=0))


def _are_separate(one: Suspicion, other: Suspicion) -> bool:
    return (
        bool(one.columns and other.columns)
        and not one.columns & other.columns
        and min(one.weight, other.weight) >= _EXPLAINING
    )


def _lowered(suspicion: Suspicion, evidence: Evidence, explained: Vector) -> Suspicion:
    left = evidence.weights * (1 - explained)
    share = float(left.sum() / evidence.weights.sum())
    weight, against = suspicion.weight - _UNEXPLAINED * share, suspicion.against
    leaves_a_hold = bool(left.max() > 0.5)
    if leaves_a_hold or share > _MOSTLY_UNEXPLAINED:
        against += (f"it does not explain {evidence.findings[left.argmax()].metric.words.removesuffix(',')}",)
    if share > _MOSTLY_UNEXPLAINED:
        weight = min(weight, _UNKNOWN - share)
    return replace(suspicion, weight=weight, against=against, leaves_a_hold=leaves_a_hold)


def _vetted(case: Case, own: Suspicion, weightier: Iterable[Suspicion]) -> Suspicion:
    """Objects to a fix unless it is for the likeliest fault of a column for which the partition is held."""
    if own.fix is None or own.fix.objection or not own.columns:
        return own
    objection = next((f"{e.kind} is the likelier cause" for e in weightier if own.columns & e.columns), None)
    if own.weight < _UNKNOWN:
        objection = objection or "it leaves too much unexplained"
    if not any(map(case.is_held_for, own.columns)):
        objection = f"the audit only warns of {own.column}"
    return replace(own, fix=replace(own.fix, objection=objection))


def _from_anomalies(case: Case) -> Iterator[Suspicion]:
    anomalies = causes_of(tuple(check for check in case.checks if check.kind is Kind.ANOMALY))
    # Untested, a suggestion ranks below `unknown`, unless it is all that there is to go by.
    lead = 0.7 if case.can_compare else _UNKNOWN + _TEMPERATURE - _FINDING
    for rank, cause in enumerate(each for each in anomalies if each.kind != "unknown"):
        column = None if cause.kind in ("stale", "duplicates", "rows_lost") else cause.column
        yield Suspicion(cause.kind, column, _FINDING + (lead if rank == 0 else -rank / 4), cause.evidence)


def ranked(case: Case, suspicions: Sequence[Suspicion]) -> tuple[Cause, ...]:
    """Ranks the causes. A failed check is certain, and comes first unless a fault accounts for it."""
    stated = causes_of(tuple(check for check in case.checks if check.kind is not Kind.ANOMALY))
    renamed = [each for each in suspicions if each.kind == "renamed_column"]
    rivals = [each for each in suspicions if each.kind != "renamed_column"]
    anomaly = next((check for check in case.checks if check.holds and check.kind is Kind.ANOMALY), None)
    unknown = Suspicion("unknown", anomaly.column if anomaly else None, _UNKNOWN, anomaly.message if anomaly else "")
    rivals = _by_weight([*rivals, unknown])
    weighed = [(each, _chances([each.weight, _UNKNOWN])[0]) for each in renamed]
    weighed += list(zip(rivals, _chances([each.weight for each in rivals]), strict=True))[:_MOST_NAMED]
    first, last, accounted = list[Cause](), list[Cause](), set[str]()
    for each, chance in weighed:
        surest = _SUREST_OF_UNKNOWN if each is unknown else _SUREST_OF_A_PART if each.leaves_a_hold else _SUREST
        confidence = round(min(chance, surest), 3)
        cause = Cause(each.kind, each.column, each.evidence, each.against, confidence, segment=each.segment)
        # A second fault, in columns of its own, is named however much likelier the first is.
        stands = each.weight >= _EXPLAINING and bool(each.columns) and not each.columns & accounted
        accounted |= each.columns
        if each in renamed:
            first.append(replace(cause, sent_as=each.other))
        elif stands and not last and each.kind in _DEEPER and any(map(case.is_held_for, each.columns)):
            first.append(cause)
        elif stands or (anomaly and (chance >= _WORTH_NAMING or not (first or last))):
            last.append(cause)
    certain = [Cause(c.kind, c.column, c.evidence, (), None if c.kind == "unknown" else 1.0) for c in stated]
    named = {(cause.kind, cause.column) for cause in certain}
    return (*first, *certain, *(cause for cause in last if (cause.kind, cause.column) not in named))


def _chances(weights: Sequence[float]) -> list[float]:
    odds = [math.exp((weight - max(weights)) / _TEMPERATURE) for weight in weights]
    return [each / sum(odds) for each in odds]
