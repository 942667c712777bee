"""Suspects text that is spelt in another way than usual."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Literal

from wap.core.profile.model import Form
from wap.core.sql.text import is_in
from wap.features.diagnosis.case import Case, Doubt, Fix, Suspicion, like_held, saturating
from wap.features.diagnosis.drift import IN_LINE, DriftScorer
from wap.features.diagnosis.sample import Values, shape_of
from wap.recipe import Normalise, Recipe
from wap.recipe.values import BLANKS, MAX_SPELLINGS

_COMPARED = 3000  # known values that a new one is compared with
_NO_LETTERS = re.compile(r"[\W_]+")
_QUOTED = re.compile(r"""(["'])(.+)\1""")
_AFFIX = 4  # characters around a known value
_NEW_ONES_TRIED = 12
_PILED_UP = 0.1  # of the values
_PILES_UP = "only one value is spelt anew, and it is unusually common, so it may be a default"


def format_change(case: Case) -> Iterator[Suspicion]:
    for name, own, scorer in case.suspect_columns(Form.TEXT):
        if not own.present or not scorer.filled:
            continue
        distances, known = scorer.distances(own), scorer.values.known
        distance = max(distances["new"], distances["shape"], distances["length"])
        new = sorted((text for text in own.texts if text not in known), key=lambda text: (-own.texts[text], text))
        if not new:
            yield from _run_together(case, name, own, scorer)
            continue
        weight = 2.5 + 3 * saturating(distance)
        against: tuple[str, ...] = ()
        evidence = f"{scorer.values.new(own):.0%} of {name} is new, and usually {min(scorer.values.usual):.0%}"
        if mended := _by_rule(name, own, scorer) or _by_known_spellings(case, name, own, scorer):
            fix, evidence = mended
            weight += 1.5 if fix.objection else 3.5
        elif 2 * sum(resembles(text, known) for text in new[:_NEW_ONES_TRIED]) > len(new[:_NEW_ONES_TRIED]):
            weight, evidence = weight + 1.5, f"{evidence}; the new values are usual ones, mistyped or cut short"
        elif max(distances["shape"], distances["length"]) > IN_LINE:
            weight, evidence = weight + 1, f"{evidence}; the new values have another length or other characters"
        else:
            against = ("the new values look like any others, and may be real",)
        weight = case.at_least_likely(weight, "format_change", name) - case.discounts[name]
        replay = like_held(case, name, in_order=False)
        yield Suspicion("format_change", name, weight, evidence, against, mended[0] if mended else None, replay=replay)


def _run_together(case: Case, name: str, own: Values, scorer: DriftScorer) -> Iterator[Suspicion]:
    """Suspects values that were cut, or otherwise respelt, into other usual ones."""
    gone = [text for text in scorer.filled[0].texts if text not in own.texts][:_NEW_ONES_TRIED]
    merged = sum(any(kept and kept in text for kept in islice(own.texts, _COMPARED)) for text in gone)
    longest = min(max(map(len, each.texts)) for each in scorer.filled)
    if merged > max(len(gone) / 2, 1) and max(map(len, own.texts)) < longest:
        evidence = f"{name} lacks its longer values, and has parts of them instead"
        replay = like_held(case, name, in_order=False)
        yield Suspicion("format_change", name, 6.5 - case.discounts[name], evidence, replay=replay)


def resembles(text: str, known: Collection[str | float]) -> bool:
    """Tells whether it is a known value, apart from its case, its punctuation, its ends or one character."""
    folded = _folded(text)
    letters = _NO_LETTERS.sub("", folded)
    for other in (_folded(str(each)) for each in islice(known, _COMPARED)):
        if folded and other.startswith(folded):
            return True
        if (len(other) > 1 and other in folded and len(folded) - len(other) <= _AFFIX) or (
            len(folded) > 1 and other.endswith(folded)
        ):
            return True
        if len(letters) > 2 and letters == _NO_LETTERS.sub("", other):
            return True
        if len(other) == len(folded) > 0 and sum(a != b for a, b in zip(folded, other, strict=True)) <= 1:
            return True
    return False


def _folded(text: str) -> str:
    bare = text.strip(BLANKS)
    return (quoted[2] if (quoted := _QUOTED.fullmatch(bare)) else bare).lower()


def _by_rule(name: str, own: Values, scorer: DriftScorer) -> tuple[Fix, str] | None:
    """Returns a fix that trims or changes case, where no usual value is padded, or all are in one case."""
    known = [str(each) for each in scorer.values.known]
    trim = all(each == each.strip(BLANKS) for each in known) and any(each != each.strip(BLANKS) for each in own.texts)
    case: Literal["upper", "lower"] | None = None
    if any(each.upper() != each.lower() for each in known):
        if all(each == each.upper() for each in known) and any(each != each.upper() for each in own.texts):
            case = "upper"
        elif all(each == each.lower() for each in known) and any(each != each.lower() for each in own.texts):
            case = "lower"
    trimmed = {text: text.strip(BLANKS) if trim else text for text in own.texts}
    right = {text: getattr(each, case)() if case else each for text, each in trimmed.items()}
    changes = {text: each for text, each in right.items() if each != text}
    if not changes or not _is_restored(own, changes, scorer):
        return None
    faults = " or ".join(["is padded"] * trim + [f"is not in {case} case"] * bool(case))
    evidence = f"{sum(map(own.texts.__getitem__, changes)):.0%} of {name} {faults}, which no nearby value is"
    objection = _PILES_UP if _piles_up(own, changes, scorer) else None
    return Fix(Recipe.of(Normalise(column=name, trim=trim, case=case)), objection), evidence


def _is_restored(own: Values, changes: dict[str, str], scorer: DriftScorer) -> bool:
    """Tells whether the changed values become known ones, or take known shapes, as often as other values do."""
    changed = sum(own.texts[text] for text in changes)
    for vocabulary, seen in ((scorer.values, str), (scorer.shapes, shape_of)):
        new = sum(own.texts[text] for text, right in changes.items() if seen(right) not in vocabulary.known) / changed
        if new > vocabulary.usual[-1] + 0.1 + 0.5 / (changed * own.present) ** 0.5:
            return False
    is_in_line = scorer.distance(own.respelt(changes)) <= 2 * IN_LINE
    return is_in_line or all(right in scorer.values.known for right in changes.values())


def _by_known_spellings(case: Case, name: str, own: Values, scorer: DriftScorer) -> tuple[Fix, str] | None:
    known, spellings = scorer.values.known, defaultdict(list)
    for each in map(str, known):
        spellings[_folded(each)].append(each)
    new = [text for text in own.texts if text not in known]
    changes = {text: min(spellings[_folded(text)]) for text in sorted(new) if _folded(text) in spellings}
    changed, left = sum(own.texts[text] for text in changes), [text for text in new if text not in changes]
    if changed < 0.25 * (scorer.values.new(own) - scorer.values.usual[0]) or not changes:
        return None
    evidence = f"{changed:.0%} of {name} is a usual value, but for its case, or spaces or quotes around it"
    if name in case.hidden or len(changes) > MAX_SPELLINGS:
        return Fix(Recipe(), "its spellings cannot be listed in a recipe"), evidence
    objection, doubt, faulty = None, None, set(map(_style, changes))
    if any(len(spellings[_folded(text)]) > 1 for text in changes):
        objection = "some of its values have more than one usual spelling"
    elif _piles_up(own, changes, scorer):
        objection = _PILES_UP
    elif any(_style(text) in faulty or shape_of(text) not in scorer.shapes.known for text in left):
        objection = "some of its values are new, so their right spelling is not known"
    elif not case.sample.is_whole:
        vetted = sorted({*map(str, known), *own.texts})
        words = "beyond the sample it has new values, whose right spelling is not known"
        doubt = Doubt(name, lambda value: f"NOT {is_in(value, vetted)}", words)
    return Fix(Recipe.of(Normalise(column=name, spellings=tuple(changes.items()))), objection, doubt), evidence


def _piles_up(own: Values, changes: dict[str, str], scorer: DriftScorer) -> bool:
    """Tells whether all that changes becomes one value, which is then far commoner than it has been."""
    right, *others = set(changes.values())
    share = own.texts.get(right, 0) + sum(own.texts[text] for text in changes)
    return not others and share > max(each.texts.get(right, 0) for each in scorer.filled) + _PILED_UP


def _style(text: str) -> tuple[bool, ...]:
    bare = text.strip(BLANKS)
    return text != bare, bool(_QUOTED.fullmatch(bare)), bare[:1].isupper(), bare.isupper(), bare.islower()
