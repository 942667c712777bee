"""Proposes casts for columns that came in another type, and for values that did not cast."""

import re
from functools import partial

import pyarrow as pa

from wap.core.model.report import CheckResult
from wap.core.profile.columns import form_of
from wap.core.profile.model import Form
from wap.core.sql.text import matches
from wap.core.sql.types import find_field, is_number, type_name
from wap.features.diagnosis.case import Case, Doubt, Fix
from wap.recipe import Cast, Recipe

_NO_VALUE = re.compile(r"(?i)#?n/?a|nan|nat|null|none|nil|\\N|[-?.]+")
_GROUPED = r"[-+]?\d{1,3}(,\d{3})+(\.\d+)?"
_SURELY_GROUPED = r"[-+]?\d{1,3}(,\d{3})+\.\d+|[-+]?\d{1,3}(,\d{3}){2,}"  # 1,234 alone may be 1.234
_EITHER_MARK = "its commas may be decimal marks. State the mark under format in the contract"
_OTHER_UNIT = "what stands beside the numbers may be another unit than the table's"
_WITH_UNIT = re.compile(r"([^\d.,+-]*)[-+]?\d+(?:\.\d+)?([^\d.,]*)")


def retyping(case: Case, check: CheckResult) -> Fix | None:
    """Returns the cast for a column that came in another type than the table's."""
    sent, expected = (find_field(schema, check.column or "") for schema in (case.schema, case.expected))
    if not sent or not expected or sent.type == expected.type or pa.string() not in (sent.type, expected.type):
        return None
    objection = None
    if expected.type == pa.string():
        if not pa.types.is_integer(sent.type) and not pa.types.is_date(sent.type):
            return None
        known = list(map(str, case.scorer(expected.name).values.known))
        if pa.types.is_integer(sent.type) and not (known and all(re.fullmatch(r"0|-?[1-9]\d*", k) for k in known)):
            objection = "as a number it may have lost leading zeros"
    elif form_of(expected.type) is Form.OTHER:
        return None
    return Fix(Recipe.of(Cast(column=sent.name, type=type_name(expected.type))), objection)


def recasting(case: Case, check: CheckResult) -> Fix | None:
    """Returns the cast for rejected rows. The check's sample suggests a format, and all rows must bear it out."""
    name = check.column or ""
    examples = [text.strip() for each in check.sample if isinstance(text := each.row.get(name), str)]
    if name in case.hidden or not examples or pa.types.is_nested(target := case.schema.field(name).type):
        return None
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
        return Fix(Recipe.of(cast(without=units)), _OTHER_UNIT)
    return None
