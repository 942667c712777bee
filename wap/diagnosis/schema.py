"""Columns under another name or in another type, and values that did not cast."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import partial

import pyarrow as pa

from wap.diagnosis.case import Case, Doubt, Fix, Suspicion
from wap.diagnosis.yardstick import IN_LINE
from wap.profile.columns import form_of
from wap.profile.model import Form
from wap.recipe import Cast, Recipe, Rename
from wap.sql.text import matches
from wap.sql.types import find_field, is_number, type_name
from wap.verdict.report import CheckResult

_MOST_COMPARED = 32  # missing columns, and new ones
_CLEAR = 1.0  # the lead of one new column over the next, in strangeness
_NO_VALUE = re.compile(r"(?i)#?n/?a|nan|nat|null|none|nil|\\N|[-?.]+")
_GROUPED = r"[-+]?\d{1,3}(,\d{3})+(\.\d+)?"
_SURELY_GROUPED = r"[-+]?\d{1,3}(,\d{3})+\.\d+|[-+]?\d{1,3}(,\d{3}){2,}"  # 1,234 alone may be 1.234
_EITHER_MARK = "its commas may be decimal marks. State the mark under format in the contract"
_WITH_UNIT = re.compile(r"([^\d.,+-]*)[-+]?\d+(?:\.\d+)?([^\d.,]*)")


def missing_columns(schema: pa.Schema, wanted: pa.Schema) -> list[pa.Field]:
    return [field for field in wanted if not find_field(schema, field.name)][:_MOST_COMPARED]


def renamed_column(case: Case) -> Iterator[Suspicion]:
    new, lacked = missing_columns(case.wanted, case.schema), {check.column for check in case.checks if check.holds}
    pairs = [(old, sent) for old in missing_columns(case.schema, case.wanted) if old.name in lacked for sent in new]
    fits = {(old.name, sent.name): _likeness(case, old, sent) for old, sent in pairs}
    taken: set[str] = set()
    for (old, sent), (likeness, distance) in sorted(fits.items(), key=lambda item: (-item[1][0], item[0])):
        if likeness < 0 or {old, sent} & taken:
            continue
        rivals = [fit[0] for pair, fit in fits.items() if len({old, sent} & set(pair)) == 1 and not taken & set(pair)]
        taken |= {old, sent}
        against = []
        if distance is None and _letters(old) != _letters(sent):
            against.append("there are no earlier values to compare it with")
        if distance is not None and distance > IN_LINE:
            against.append(f"its values are unlike those that {old} had")
        if likeness - max(rivals, default=-9) < _CLEAR:
            against.append("another column fits nearly as well")
        evidence = f"{old} is missing, and {sent} is new"
        evidence += f" and has values like those that {old} had" * (distance is not None and distance <= IN_LINE)
        wanted = case.wanted.field(old).type
        cast = [Cast(column=old, type=type_name(wanted))] * (case.schema.field(sent).type != wanted)
        fix = Fix(Recipe.of(Rename(column=sent, to=old), *cast), next(iter(against), None))
        yield Suspicion("renamed_column", old, 5 if against else 9, evidence, tuple(against), fix, sent)


def _likeness(case: Case, old: pa.Field, sent: pa.Field) -> tuple[float, float | None]:
    """Below 0 for none. Also how far its values lie from the old ones, if that can be told."""
    named = SequenceMatcher(None, _letters(old.name), _letters(sent.name)).ratio()
    if form_of(old.type) is not form_of(sent.type):
        return 4 * named - 3, None
    if case.held is None or sent.name not in case.held.names or not case.having(old.name):
        return 4 * named - 2, None
    yardstick, values = case.yardstick(old.name), case.held[sent.name]
    return 4 * named + 3 - yardstick.strangeness(values), yardstick.distance(values)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def retyping(case: Case, check: CheckResult) -> Fix | None:
    """For a column that came in another type than the table's."""
    sent, wanted = (find_field(schema, check.column or "") for schema in (case.schema, case.wanted))
    if not sent or not wanted or sent.type == wanted.type or pa.string() not in (sent.type, wanted.type):
        return None
    objection = None
    if wanted.type == pa.string():
        if not pa.types.is_integer(sent.type) and not pa.types.is_date(sent.type):
            return None
        known = list(map(str, case.yardstick(wanted.name).values.known))
        if pa.types.is_integer(sent.type) and not (known and all(re.fullmatch(r"0|-?[1-9]\d*", k) for k in known)):
            objection = "as a number it may have lost leading zeros"
    elif form_of(wanted.type) is Form.OTHER:
        return None
    return Fix(Recipe.of(Cast(column=sent.name, type=type_name(wanted.type))), objection)


def recasting(case: Case, check: CheckResult) -> Fix | None:
    """For rejected rows. The check's sample suggests a spelling, and all rows must bear it out."""
    name = check.column or ""
    examples = [text.strip() for each in check.sample if isinstance(text := each.row.get(name), str)]
    if name in case.hidden or not examples:
        return None
    target = case.schema.field(name).type
    cast = partial(Cast, column=name, type=type_name(target))
    if all(_NO_VALUE.fullmatch(text) for text in examples):
        return Fix(Recipe.of(cast(nulls=tuple(sorted(set(examples))))))
    if not is_number(target):
        return None
    if all(re.fullmatch(_GROUPED, text) for text in examples):
        is_whole = pa.types.is_integer(target) and not all(text.endswith(",000") for text in examples)
        sure = rf"^ *({_GROUPED if is_whole else _SURELY_GROUPED}) *$"
        doubt = Doubt(name, lambda text: f"{matches(text, '[.,]')} AND NOT {matches(text, sure)}", _EITHER_MARK)
        return Fix(Recipe.of(cast(without=(",",))), None, doubt)
    found = {match.groups() if (match := _WITH_UNIT.fullmatch(text)) else () for text in examples}
    if len(found) == 1 and (units := tuple(filter(None, found.pop()))):
        return Fix(
            Recipe.of(cast(without=units)), "what stands beside the numbers may be another unit than the table's"
        )
    return None
