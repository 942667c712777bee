"""Finds the segment in which a column has changed, so that any fault can be looked for there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wap.core.profile.model import Form
from wap.core.profile.segments import MOST_VALUES
from wap.core.profile.sketch import Hashes
from wap.core.profile.vectors import Flags, Vector, medians, quantile
from wap.core.sql.text import literal, quote
from wap.features.diagnosis.case import Case, Edit, Fix, Suspicion
from wap.features.diagnosis.drift import IN_LINE
from wap.features.diagnosis.sample import Sample, Values
from wap.recipe import Recipe, Rescale, Swap

_MOST_CATEGORIES = 8
_FEWEST_ROWS = 2  # inside a segment, and outside it
_CLEAR = 4  # standard errors by which a segment must have moved against the rest
_MOSTLY = 0.9  # of the struck rows lie in their segment, and of the segment's rows are struck
_SHARPER = 0.3  # the weight of saying where
_STRAY = 3  # times the largest usual size, or the smallest
_TIED = 0.999  # of a gain; two categories that mark the same rows differ only by rounding
_MAD = 1.5  # standard deviations in a median absolute deviation
_LEAST_SCATTER = 0.1  # of a score that is the same in all rows
_Scores = Mapping[Sample, Vector]


@dataclass(frozen=True)
class Segment:
    column: str
    value: str | int | bool

    def rows(self, sample: Sample) -> Flags:
        return np.asarray(pc.equal(sample.flat[self.column], self.value).fill_null(False).to_numpy())

    def words(self, case: Case) -> str:
        return f"where {self.column} = {case.show(self.column, self.value)}"

    def inside(self, case: Case, *, but: bool = False) -> Case:
        """Returns the case of this segment alone, or of all `but` this one."""
        parts = (each.where(self.rows(each) != but) for each in case.having(self.column))
        held = case.sample.where(self.rows(case.sample) != but)
        return replace(case, held=held, neighbours=[each for each in parts if len(each.flat)], _scorers={})

    def only(self, edit: Edit) -> Edit:
        """Returns the edit as it is made to this segment alone."""

        def edited(sample: Sample) -> Sample:
            if self.column not in sample.names or not (inside := self.rows(sample)).any():
                return sample
            return sample.where(~inside).followed_by(edit(sample.where(inside)))

        return edited


def categories(case: Case) -> list[str]:
    """Returns the columns whose values may be named as segments, with text first."""
    coded = (name for name in case.comparable if name not in case.hidden and _is_coded(case.sample[name]))
    return sorted(coded, key=lambda name: case.sample[name].form is not Form.TEXT)[:_MOST_CATEGORIES]


def _is_coded(values: Values) -> bool:
    is_label = values.form in (Form.TEXT, Form.FLAG) or pa.types.is_integer(values.type)
    return is_label and 1 < len(values.codes[0]) <= MOST_VALUES


def _segment(case: Case, column: str, code: int) -> Segment | None:
    value = case.sample.flat[column][int(np.argmax(case.sample[column].codes[1] == code))].as_py()
    return None if value is None or case.secrets.is_stray(column, value) else Segment(column, value)


def located(case: Case, suspicion: Suspicion, struck: Flags) -> Suspicion:
    """Adds to a suspicion the segment that the struck rows of the sample make up, if there is one."""
    for column in categories(case) if _FEWEST_ROWS < struck.sum() < len(struck) - _FEWEST_ROWS else ():
        codes = case.sample[column].codes[1]
        hits, rows = np.bincount(codes, struck), np.bincount(codes)
        if hits.max() >= _MOSTLY * max(struck.sum(), rows[hits.argmax()]) and (
            segment := _segment(case, column, int(hits.argmax()))
        ):
            return replace(suspicion, evidence=f"{suspicion.evidence}. They lie {segment.words(case)}", segment=column)
    return suspicion


def changed_segment(case: Case, name: str) -> Segment | None:
    """Returns the segment whose move, against the other rows, accounts best for a change in the column."""
    scores = {each: _scores(case, each[name], name) for each in (case.sample, *case.having(name))}
    most, best = 0.0, None
    for column in (each for each in categories(case) if each != name and case.having(name, each)):
        gains = _gains(case.sample, case.having(name, column), scores, column)
        if gains.max() * _TIED > most:
            most, best = float(gains.max()), (column, _moved_itself(case.sample, scores, column, gains))
    return best and _segment(case, *best)


def _gains(held: Sample, others: Sequence[Sample], scores: _Scores, column: str) -> Vector:
    """Returns how much of the scores' scatter each value of a category accounts for, or 0 if chance could do that."""
    known = held[column].codes[0]
    own, rows = _contrasts(scores[held], held[column], known)
    usual = np.array([_contrasts(scores[each], each[column], known)[0] for each in others])
    moved, swing = np.abs(own - medians(usual)), _MAD * medians(np.abs(usual - medians(usual)))
    balance = np.sqrt(rows * (1 - rows / len(held.flat)))
    scatter = np.median([_deviations(scores[each]) for each in others], axis=0)
    is_clear = moved > _CLEAR * np.hypot(swing, scatter / balance.clip(min=1))
    return np.asarray(np.where(is_clear, moved * balance / _deviations(scores[held]), 0).max(axis=0))


def _moved_itself(held: Sample, scores: _Scores, column: str, gains: Vector) -> int:
    """Returns the code with the most gain. Of two values, each moves against the other, but one has stayed put."""
    usual = quantile(np.array([_means(each) for sample, each in scores.items() if sample is not held]), 0.5)

    def move(code: int) -> float:
        return float(np.nansum(np.abs(_means(scores[held][:, held[column].codes[1] == code]) - usual)))

    return int(max(np.flatnonzero(gains > _TIED * gains.max()).tolist(), key=move))


def _scores(case: Case, values: Values, name: str) -> Vector:
    """Returns figures by aspect and row. A fault moves the mean of at least one."""
    numbers, nulls = values.drawn.numbers, values.drawn.hashes == 0
    if values.drawn.texts is not None:
        known = case.scorer(name).values.known
        is_new = np.array([text not in known for text in values.drawn.texts.to_pylist()] + [np.nan])
        return np.array([nulls, is_new[np.nan_to_num(numbers, nan=-1).astype(int)]])
    scorer = case.scorer(name)
    with np.errstate(all="ignore"):
        sizes = np.where((numbers != 0) & (values.form is Form.NUMBER), np.log(np.abs(numbers)), np.nan)
        return np.array([nulls, sizes, np.arcsinh((numbers - scorer.centre) / scorer.spread)])


def _means(scores: Vector) -> Vector:
    known = np.isfinite(scores)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, scores, 0).sum(axis=1) / known.sum(axis=1))


def _deviations(scores: Vector) -> Vector:
    return np.fmax(np.sqrt(_means((scores - _means(scores)[:, None]) ** 2)), _LEAST_SCATTER)[:, None]


def _contrasts(scores: Vector, category: Values, known: Hashes) -> tuple[Vector, Vector]:
    """Returns, by aspect and known value, the mean of that value's rows less that of the others; and its rows."""
    inside, is_known = (category.drawn.hashes == known[:, None]).astype(float), np.isfinite(scores)
    scores = np.where(is_known, scores, 0)
    sums, counts = scores @ inside.T, is_known @ inside.T
    others = is_known.sum(axis=1, keepdims=True) - counts
    with np.errstate(all="ignore"):
        found = sums / counts - (scores.sum(axis=1, keepdims=True) - sums) / others
    return np.where(np.minimum(counts, others) >= _FEWEST_ROWS, found, np.nan), inside.sum(axis=1)


def placed(case: Case, segment: Segment, found: Iterator[Suspicion]) -> Iterator[Suspicion]:
    """Turns suspicions of a segment into ones of the whole partition."""
    rest = segment.inside(case, but=True)
    for each in found:
        assert each.column
        if segment.column in each.columns:
            continue
        is_calm = all(rest.scorer(name).distance(rest.sample[name]) <= 1.5 * IN_LINE for name in each.columns)
        against = each.against + ("the other rows are unusual too",) * (not is_calm)
        yield replace(
            each,
            weight=each.weight + (_SHARPER if is_calm else -1.5),
            evidence=f"{segment.words(case)}, {each.evidence}",
            against=against,
            fix=each.fix and _confined(case, rest.sample, segment, each, against),
            undo=each.undo and segment.only(each.undo),
            replay=each.replay and segment.only(each.replay),
            segment=segment.column,
        )


def _confined(case: Case, rest: Sample, segment: Segment, found: Suspicion, against: tuple[str, ...]) -> Fix | None:
    """Returns the fix for the segment alone. Only a new unit or a swap needs one, as others spare right values."""
    assert found.fix and found.column
    if not (found.undo and isinstance(operation := next(iter(found.fix.recipe), None), Rescale | Swap)):
        return None
    objection, undone = found.fix.objection or next(iter(against), None), segment.only(found.undo)(case.sample)
    if isinstance(operation, Rescale):
        sizes = np.abs(undone[found.column].nonzero)
        usual = np.abs(np.concatenate([each.nonzero for each in case.scorer(found.column).filled]))
        if sizes.max() > _STRAY * usual.max() or sizes.min() < usual.min() / _STRAY**2:
            objection = objection or "undone, it still has values of an unusual size"
        step = max(each.step or 0 for each in case.scorer(found.column).filled)
        if operation.divide > 1 and (rest[found.column].step or 0) >= operation.divide * step > 0:
            objection = objection or "the last digits of the other rows show the same factor"
    inside = segment.inside(replace(case, held=undone))
    if any(inside.scorer(name).distances(inside.sample[name]).get("level", 0) > IN_LINE for name in found.columns):
        objection = objection or "undone, the segment's values are still not at their usual level"
    where = f"{quote(segment.column)} = {literal(segment.value)}"
    return Fix(Recipe.of(operation.model_copy(update={"where": where})), objection)
