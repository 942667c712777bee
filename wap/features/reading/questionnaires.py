"""Saves and reads the quality questions that are kept in the project."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from wap.core.contract.documents import parse_document, read_text
from wap.core.contract.files import save
from wap.core.contract.project import Layout
from wap.core.errors import UsageError, did_you_mean
from wap.features.reading.quality.questions import SAVED, Questionnaire, Standard


def standard_of(layout: Layout, questions: str | Sequence[str], analysis: str | None, saved: str | None) -> Standard:
    """Returns the standard that the stated and the saved questions set. The stated ones outrank the saved."""
    kept, files = Questionnaire(), _files(layout)
    if saved is not None:
        if saved not in files:
            advice = did_you_mean(saved, files) or ' Save some with: wap questions NAME "completeness over 90%"'
            raise UsageError(f"No questions are saved as {saved}.{advice}")
        kept = _read(files[saved])
    posed = [questions] if isinstance(questions, str) else questions
    return Standard.of([*kept.questions, *posed], analysis or kept.analysis)


def questionnaires(layout: Layout) -> dict[str, Questionnaire]:
    return {name: _read(path) for name, path in _files(layout).items()}


def save_questionnaire(
    layout: Layout, name: str, questions: Sequence[str], analysis: str | None, *, force: bool
) -> Path:
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", name):
        raise UsageError(f"{name!r} cannot name questions. Use letters, digits, _, - and ., starting with a letter.")
    if not questions and not analysis:
        raise UsageError('There is nothing to save. Give a question, such as "completeness over 90%", or --analysis.')
    Standard.of(questions, analysis)
    stated = {"analysis": analysis, "questions": list(dict.fromkeys(questions))}
    text = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in stated.items() if value)
    save(layout, {SAVED / f"{name}.yml": text}, force=force)
    return layout.root / SAVED / f"{name}.yml"


def _files(layout: Layout) -> dict[str, Path]:
    return {path.stem: path for path in sorted((layout.root / SAVED).glob("*.yml"))}


def _read(path: Path) -> Questionnaire:
    return parse_document(Questionnaire, read_text(path), path)
