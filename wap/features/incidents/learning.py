"""Applies people's feedback on past incidents to the next ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from wap.core.model.incident import OUTSIDE, Cause, Incident
from wap.core.profile.mutes import Leniency

_PRIOR = 3  # incidents that a cause's own evidence counts for, so one correction does not overturn it and three do
_STEP = 0.85  # of a metric's sensitivity, for each false alarm; a true one gives a step back
_LEAST, _MOST = 0.5, 1.2  # so that feedback alone never switches a check off, nor makes it nervous
_ROOT = 0.6  # the confidence from which a cause outside the data explains those inside it


def rank_causes(causes: Sequence[Cause]) -> tuple[Cause, ...]:
    """Ranks a likely cause outside the data first, as the others are then its symptoms. Those keep their order."""
    ranked = [cause for cause in causes if cause.kind not in OUTSIDE]
    for cause in sorted((cause for cause in causes if cause.kind in OUTSIDE), key=_confidence):
        likelier = [n for n, other in enumerate(ranked, 1) if _confidence(other) > _confidence(cause)]
        ranked.insert(0 if _confidence(cause) >= _ROOT else max(likelier, default=0), cause)
    return tuple(ranked)


def _confidence(cause: Cause) -> float:
    return _ROOT if cause.confidence is None else cause.confidence


def symptom(causes: Sequence[Cause]) -> tuple[str, str | None]:
    """Returns the kind and column of what an incident showed in its data. Incidents that share those are alike."""
    cause = next((cause for cause in causes if cause.kind not in OUTSIDE), causes[0])
    return cause.kind, cause.column


def weigh_by_feedback(causes: Sequence[Cause], past: Iterable[Incident]) -> tuple[Cause, ...]:
    """Moves each confidence towards how often that cause proved right in like incidents."""
    given = (each.feedback for each in past if each.feedback)
    judged = [feedback for feedback in given if feedback.cause and feedback.symptom == symptom(causes)]
    if not judged:
        return tuple(causes)
    proved, known = Counter(feedback.cause for feedback in judged), {cause.kind for cause in causes}
    unseen = (kind for kind in proved if kind and kind not in known and kind != "unknown")
    new = [Cause(kind, None, "nothing in this incident shows it", (), 0) for kind in unseen]

    def moved(cause: Cause) -> Cause:
        times = proved[cause.kind]
        confidence = (_PRIOR * _confidence(cause) + times) / (_PRIOR + len(judged))
        record = f"it proved to be the cause in {times} of {len(judged)} like incidents"
        if not times:
            return replace(cause, against=(*cause.against, record), confidence=round(confidence, 3))
        return replace(cause, evidence=f"{cause.evidence}; {record}", confidence=round(confidence, 3))

    return rank_causes(sorted(map(moved, [*causes, *new]), key=_confidence, reverse=True))


def learnt_sensitivity(past: Iterable[Incident]) -> Leniency:
    """Returns a factor for each metric's sensitivity, from the feedback on `past`, which is oldest first."""
    factors: dict[tuple[str, str | None], float] = {}
    for feedback in (each.feedback for each in past if each.feedback and each.feedback.true_alarm is not None):
        for metric in feedback.metrics:
            factor = factors.get(metric, 1) * (1 / _STEP if feedback.true_alarm else _STEP)
            factors[metric] = min(max(factor, _LEAST), _MOST)
    return factors
