"""Parses what an analyst asks of the data's quality, such as "completeness over 90%"."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Self

from wap.core.contract.documents import Document, Names
from wap.core.contract.durations import parse_duration
from wap.core.errors import UsageError, did_you_mean
from wap.features.reading.quality.dimensions import Dimension

SAVED = Path("questions")
ANALYSES = {
    "report": frozenset(Dimension),
    "mining": frozenset(Dimension) - {Dimension.COMPLETENESS, Dimension.TIMELINESS},  # models cope with gaps and age
    "monitoring": frozenset({Dimension.COMPLETENESS, Dimension.UNIQUENESS, Dimension.TIMELINESS}),
}
_LONGEST = 500  # characters
_SHARE = r"(?:over|above|at least|more than|>=?)?\s*(?P<number>\d*\.?\d+)\s*(?P<percent>%)?"
_SUBJECT = r"(?P<dimension>[a-z]+)(?: of (?P<column>.+?))?"
_FORMS = (rf"{_SUBJECT}(?:(?: |(?=>)){_SHARE})?", rf"(?:i need )?{_SHARE} (?:of )?{_SUBJECT}")
_CURRENCY = r"(?:currency|timeliness) (?:under|below|within|at most|<=?) ?(?P<age>.+)"


@dataclass(frozen=True)
class Question:
    dimension: Dimension
    column: str | None = None  # by default, each that the query touches
    wanted: float = 1
    volatility: timedelta | None = None  # how long rows stay current

    @classmethod
    def parse(cls, stated: str) -> Self:
        text = " ".join(stated[:_LONGEST].split())
        if found := re.fullmatch(_CURRENCY, text, re.IGNORECASE):
            with suppress(ValueError):  # no other form matches, so it is refused below
                return cls(Dimension.TIMELINESS, volatility=parse_duration(found["age"]))
        if not (found := next(filter(None, (re.fullmatch(form, text, re.IGNORECASE) for form in _FORMS)), None)):
            how = 'Write it as "completeness over 90%", "accuracy of amount over 0.99" or "currency under 6h".'
            raise UsageError(f"{text!r} is no quality question. {how}")
        if (name := found["dimension"].lower()) not in list(Dimension):
            advice = did_you_mean(name, map(str, Dimension)) or f" They are {', '.join(Dimension)}."
            raise UsageError(f"There is no dimension named {name}.{advice}")
        if (wanted := float(found["number"] or 1) / (100 if found["percent"] else 1)) > 1:
            raise UsageError(f"{text!r} asks for more than all. Give a share up to 1, or up to 100%.")
        return cls(Dimension(name), found["column"] and found["column"].strip("`"), wanted)


class Questionnaire(Document):
    """The questions that are saved in `questions/<name>.yml`."""

    questions: Names = ()
    analysis: str | None = None


@dataclass(frozen=True)
class Standard:
    """The share that is wanted of each dimension. With no questions and no analysis, all of every one."""

    questions: Sequence[Question]
    dimensions: frozenset[Dimension]

    @classmethod
    def of(cls, questions: Iterable[str], analysis: str | None) -> Self:
        posed = [Question.parse(text) for text in questions]
        if analysis is not None and analysis.lower() not in ANALYSES:
            raise UsageError(f"There is no kind of analysis named {analysis}. Use {', '.join(ANALYSES)}.")
        return cls(posed, ANALYSES[analysis.lower()] if analysis else frozenset(() if posed else Dimension))

    def wanted(self, dimension: Dimension, table: str, column: str | None) -> float | None:
        """Returns the share asked for, if any. A question on the column outranks one on all; then the later wins."""
        for names in ({f"{table}.{column}".lower(), (column or "").lower()}, {None}):
            for question in reversed(self.questions):
                if question.dimension is dimension and (question.column and question.column.lower()) in names:
                    return question.wanted
        return 1 if dimension in self.dimensions else None

    @property
    def volatility(self) -> timedelta | None:
        return next((each.volatility for each in reversed(self.questions) if each.volatility is not None), None)
