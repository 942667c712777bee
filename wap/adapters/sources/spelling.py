"""Rewrites a file's dates, numbers and nulls into the spelling that a cast knows. Doubtful ones are left to fail it."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.adapters.sources.dates import ISO_START, format_of, iso_time, order_shown_by
from wap.adapters.sources.model import Sheet
from wap.adapters.sources.numbers import EITHER_MARK, certain_number, mark_shown_by, plain_number
from wap.core.column_names import is_code, snake_case
from wap.core.contract.text_format import TextFormat
from wap.core.model.columns import ExpectedColumns, sent_fields
from wap.core.model.source_notes import loses_its_spelling, text_column
from wap.core.sql.casts import parses_text
from wap.core.sql.nesting import KEY, FieldPath, map_leaves, type_at
from wap.core.sql.types import is_number, is_time

_FIRST_LOOK = 200  # rows, from which a column's decimal mark is told
_LONG = 1000  # rows
_DIGITS, _WITH_A_POINT = r"^[+-]?\d+$", r"^[+-]?[\d.]+([eE][+-]?\d+)?$"
_CALENDAR = re.compile(r"(.+_)?(month|week|day|hour|minute|second|quarter|mm|dd|hh|hr)(_of_.+)?")

_Step = Callable[[pa.Array], pa.Array]


def plain_value(text: str, type_: pa.DataType, stated: TextFormat) -> str | None:
    """Respells one value inside a list, a struct or a map, as `with_plain_values` does those of a column."""
    trimmed = text.strip()
    if trimmed in stated.nulls or (not trimmed and type_ != pa.string()):
        return None
    if is_time(type_):
        return iso_time(trimmed, stated.dates) or trimmed
    if is_number(type_):
        return _respelt_number(trimmed, stated.decimal, stated.decimal or ".", trusts_point=stated.decimal != ",")
    return text


def with_plain_values(
    sheet: Sheet, expected: ExpectedColumns, note: Callable[[str], object], from_folders: Collection[str] = ()
) -> Sheet:
    """Returns the sheet with its text respelt for the casts. `note` is given advice for the user."""
    stated = expected.contract.format
    types = _text_columns(sheet, expected)
    spelt = [name for name in types if not sheet.sparse or name in sheet.quoted]  # JSON's numbers have one spelling
    first = _first_values(sheet, spelt, stated)
    seen = {name: values for name, values in first.items() if types[name] != pa.string()}
    formats = {name: found for name, values in first.items() if (found := format_of(values))}
    marks = {name: _marks_shown(values, types[name]) for name, values in seen.items()}
    commas = stated.decimal == "," or (not stated.decimal and {","} in marks.values())

    steps: dict[str, list[_Step]] = {}
    for name, type_ in types.items():
        typed = type_ not in (None, pa.string())
        steps[name] = [partial(_nulled, words=stated.nulls, typed=typed)] if typed or stated.nulls else []
        if typed and is_time(type_):
            known = None if stated.dates else ISO_START
            steps[name].append(partial(_rewritten, known=known, rewrite=lambda t: iso_time(t, stated.dates) or t))
        elif typed and is_number(type_) and name in marks:
            doubted = commas or (sheet.semicolons and kinds.is_integer(type_))
            steps[name].append(_number_step(stated.decimal, marks[name], point_doubted=doubted))
            # Writers pad a month or a folder's number so that it sorts. Elsewhere a leading zero is the sign of a code.
            is_padded = _CALENDAR.fullmatch(snake_case(name)) or (name in from_folders and not is_code(name))
            if is_padded and kinds.is_integer(type_):
                steps[name].append(partial(pc.replace_substring_regex, pattern=r"^0+(\d+)$", replacement=r"\1"))
    for field in () if sheet.sparse else sent_fields(sheet.schema):  # JSON's nested values are respelt as they are read
        if kinds.is_nested(field.type) and (type_ := expected.stated(field.name)) and parses_text(field.type, type_):
            steps[field.name] = [partial(_with_plain_leaves, type_=type_, stated=stated)]
    for name, values in seen.items():
        if advice := _advice(name, values, types[name], stated):
            note(advice)

    as_text = (name for name in types if expected.name(name).lower() in expected.checked_as_text)
    checked = [name for name in as_text if loses_its_spelling(types[name])]
    schema = pa.schema([*sheet.schema, *((text_column(expected.name(name)), pa.string()) for name in checked)])

    def read() -> Iterator[pa.RecordBatch]:
        for batch in sheet.read():
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, column_steps in steps.items():
                columns[name] = _after(column_steps, columns[name])
            texts = [pc.if_else(columns[name].is_valid(), batch[name], None) for name in checked]
            yield pa.RecordBatch.from_arrays([*columns.values(), *texts], schema=schema)

    guessed = [name for name in marks if commas and types[name] is None and (stated.decimal or "." not in marks[name])]
    quoted = sheet.quoted | _with_doubtful_points(sheet, guessed)
    return replace(sheet, schema=schema, read=read, quoted=quoted, formats=formats)


def _after(steps: Sequence[_Step], column: pa.Array) -> pa.Array:
    """Applies the steps. In a long column of text, they run once for each distinct value."""
    distinct = column.dictionary_encode() if steps and len(column) > _LONG and column.type == pa.string() else None
    values = column if distinct is None else distinct.dictionary
    for step in steps:
        values = step(values)
    return values if distinct is None else values.take(distinct.indices)


def _with_plain_leaves(column: pa.Array, type_: pa.DataType, stated: TextFormat) -> pa.Array:
    """Respells the strings inside a nested column that its stated type reads as something else."""

    def respelt(values: pa.Array, _: pa.DataType, path: FieldPath) -> pa.Array:
        target = type_at(type_, path)
        if values.type != pa.string() or target in (None, pa.string()):
            return values
        distinct = values.dictionary_encode()
        plain = pa.array([plain_value(text, target, stated) for text in distinct.dictionary.to_pylist()], pa.string())
        if path[-1] == KEY and kinds.is_map(type_at(type_, path[:-1])):  # a key cannot be null, so it fails its cast
            plain = pc.coalesce(plain, distinct.dictionary)
        return plain.take(distinct.indices)

    return map_leaves(column, column.type, respelt, ())


def is_respelt_alike(sheet: Sheet, expected: ExpectedColumns) -> bool:
    """Tells whether any part of the sheet would be respelt as the whole is, with no decimal mark to be told apart."""
    if stated := expected.contract.format.decimal:
        return stated == "." or not sheet.sparse  # a key may have strings in only some of the parts
    types = {name: type_ for name, type_ in _text_columns(sheet, expected).items() if type_ != pa.string()}

    def shows_a_doubt(texts: pa.Array, type_: pa.DataType | None) -> bool:
        marks = ",." if sheet.semicolons and type_ and kinds.is_integer(type_) else ","
        marked = pc.unique(texts.filter(pc.match_substring_regex(texts, f"[{marks}]")))
        return not {mark_shown_by(text.strip()) for text in marked.to_pylist()}.isdisjoint(marks)

    return not any(shows_a_doubt(batch[name], type_) for batch in sheet.read() for name, type_ in types.items())


def _text_columns(sheet: Sheet, expected: ExpectedColumns) -> Mapping[str, pa.DataType | None]:
    """Maps each column of text to the type it will be cast to, if known. Only a contract casts Parquet's strings."""
    names = [field.name for field in sent_fields(sheet.schema) if field.type == pa.string()]
    return {n: expected.type(n) for n in names if n in sheet.loose or expected.stated(n) not in (None, pa.string())}


def _first_values(sheet: Sheet, names: Sequence[str], stated: TextFormat) -> dict[str, set[str]]:
    first = next(filter(len, sheet.read()), None) if names else None
    if first is None:
        return {name: set() for name in names}
    texts = {name: first[name][:_FIRST_LOOK].drop_null().to_pylist() for name in names}
    return {name: set(map(str.strip, values)) - {"", *stated.nulls} for name, values in texts.items()}


def _marks_shown(values: set[str], type_: pa.DataType | None) -> set[str]:
    is_numeric = is_number(type_) if type_ else all(map(_is_number, values))
    return {mark for text in values if (mark := mark_shown_by(text))} if is_numeric else set()


def _is_number(text: str) -> bool:
    return bool(plain_number(text, ".") or plain_number(text, ","))


def _number_step(stated: str | None, shown: set[str], *, point_doubted: bool) -> _Step:
    mark = stated or ("," if shown == {","} else ".")
    trusts_point = mark == "." and bool(stated or "." in shown or not point_doubted)
    rewrite = partial(_respelt_number, stated=stated, mark=mark, trusts_point=trusts_point)
    return partial(_rewritten, known=_WITH_A_POINT if trusts_point else _DIGITS, rewrite=rewrite)


def _respelt_number(text: str, stated: str | None, mark: str, *, trusts_point: bool) -> str:
    number = plain_number(text, mark) if stated else certain_number(text, mark)
    # The quotes keep the cast from taking a point for the decimal mark.
    return number or (f'"{text}"' if "." in text and "," not in text and not trusts_point else text)


def _nulled(column: pa.Array, words: Sequence[str], *, typed: bool) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(column)
    nulls = pa.array([*words, *([""] if typed else [])], pa.string())
    return pc.if_else(pc.is_in(trimmed, nulls), None, trimmed if typed else column)


def _rewritten(column: pa.Array, known: str | None, rewrite: Callable[[str], str]) -> pa.Array:
    """Rewrites the values that lack the `known` spelling, calling Python once for each distinct one."""
    is_known = pc.match_substring_regex(column, known) if known else pa.repeat(False, len(column))
    if not is_known.false_count:
        return column
    others = pc.if_else(is_known, None, column).dictionary_encode()
    return pc.coalesce(pa.array(map(rewrite, others.dictionary.to_pylist()), pa.string()).take(others.indices), column)


def _with_doubtful_points(sheet: Sheet, names: Sequence[str]) -> set[str]:
    """Finds the columns with a value such as 1.200, which must not be guessed to be numbers beside decimal commas."""
    return {
        name
        for batch in (sheet.read() if names else ())
        for name in names
        if pc.match_substring_regex(pc.utf8_trim_whitespace(batch[name]), EITHER_MARK).true_count
    }


def _advice(name: str, values: set[str], type_: pa.DataType | None, stated: TextFormat) -> str | None:
    if type_ is None:
        if all(map(_is_number, values)) and any(plain_number(text, ".") != text for text in values):
            return f"{name} looks like numbers, but stays a string. To have it read so, give its type under columns."
        if any(not (text.isdigit() or text[4:5] == "-") for text in values) and all(
            order_shown_by(text) or iso_time(text, stated.dates) for text in values
        ):
            return f"{name} looks like dates, but stays a string. To have it read so, give its type under columns."
    elif is_time(type_) and not stated.dates:
        slashed = [text for text in values if not text[:4].isdigit() and iso_time(text, ())]
        if len(orders := {order_shown_by(text) for text in slashed} - {None}) == 1:
            return f'{name} can be read only while its day is above 12. State format: {{dates: ["{orders.pop()}"]}}'
    return None
