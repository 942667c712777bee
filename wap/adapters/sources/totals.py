"""Finds the lines of a report that only add up its other lines, and would double their amounts as rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.sources.model import Sheet
from wap.adapters.sources.numbers import plain_number
from wap.adapters.sources.text import last_rows
from wap.core.column_names import is_identifier
from wap.core.model.columns import ORIGIN, ExpectedColumns, sent_fields
from wap.core.model.source_notes import Flaw
from wap.core.model.words import counted

_LABEL = re.compile(
    r"(?i)\W*(all\W*|(\w+\s+)?((sub-?|grand)?total(s|e|t|es|en)?|totaal|sum|summe|summa|suma|somme|gesamt\w*|razem"
    r"|итого|всего|合计|合計|总计|總計|総計)\b.{0,40})"
)
_CURRENCY_SIGNS = "$€£¥₹ \xa0"
_MARKS = ".,"
_NEARBY = 1000  # lines at each end of a file
_CUT_SECTIONS = 2  # totals that those lines cannot confirm: that of the section they cut, and the grand total
_MOST_DIGITS = 38  # a Delta decimal's; sums of longer numbers would not be exact

_Row = Mapping[str, str]  # a line's cells that are not empty
_Amounts = dict[tuple[str, str], Decimal]  # by column and decimal mark, as either may be the file's


def without_totals(sheet: Sheet, name: str, expected: ExpectedColumns) -> Sheet:
    """Returns the sheet with its totals dropped, kept or marked as a flaw, as the contract's format says."""
    contract, choice = expected.contract, expected.contract.format.totals
    if choice == "keep" or not sheet.loose:
        return sheet
    identifying = {column.lower() for column in (*contract.key, *contract.partition_by)}
    names = [each.name for each in sent_fields(sheet.schema)]
    summable = [column for column in names if column.lower() not in identifying and not is_identifier(column)]
    finder = _TotalsFinder(sheet.schema.names, summable)
    return _drop_totals(sheet, name, finder) if choice == "drop" else _flag_totals(sheet, name, finder)


def may_have_totals(outer: pa.RecordBatch, expected: ExpectedColumns) -> bool:
    """Tells whether `without_totals` may find any in some files, whose first and last rows these are."""
    if (choice := expected.contract.format.totals) in ("keep", "drop"):
        return choice == "drop"
    finder = _TotalsFinder(names := outer.schema.names, [name for name in names if name != ORIGIN])
    return any(_is_labelled(row) or (len(row) < len(names) and finder.has_only_amounts(row)) for row in _rows(outer))


def _flag_totals(sheet: Sheet, name: str, finder: "_TotalsFinder") -> Sheet:
    """Adds a flaw if the file has totals. It is read again to add it up only if its first or last line may be one."""

    def read() -> Iterator[pa.RecordBatch]:
        start, ending = None, list[pa.RecordBatch]()
        for batch in sheet.read():
            start, ending = start or batch[:_NEARBY], last_rows(ending, batch, _NEARBY)
            yield batch
        if not start:
            return
        (end,) = pa.Table.from_batches(ending).combine_chunks().to_batches()
        if not (finder.may_be_a_total(start, 0) or finder.may_be_a_total(end, len(end) - 1)):
            return
        lines = finder.totals(sheet.read()).lines
        sides = {end[ORIGIN][-1].as_py(): "above", start[ORIGIN][0].as_py(): "below"}
        if line := next((line for line in sides if line in lines), None):
            more = f", and {counted(len(lines) - 1, 'other line')} of the file too" if lines[1:] else ""
            message = (
                f"{line} is the total of the lines {sides[line]} it{more}, so amounts would count twice. To leave "
                "totals out, state format: {totals: drop} in the contract. To keep them, state format: {totals: keep}"
            )
            sheet.flaws.add(Flaw("totals", "format_change", message, name, tuple(lines)))

    return replace(sheet, read=read)


def _drop_totals(sheet: Sheet, name: str, finder: "_TotalsFinder") -> Sheet:
    found = finder.totals(sheet.read())
    # Where a label also stands on ordinary lines, only the sum of all lines is surely a total.
    if found.unequal and (found.last in found.unequal or found.subtotals):
        message = (
            f"{found.unequal[-1]} is labelled as a total, but the lines above do not add up to it, so some may be "
            "missing. Send the whole file, or take its totals out"
        )
        sheet.flaws.add(Flaw("totals", "rows_lost", message, name))
    dropped = pa.array(found.lines, pa.string())
    return replace(sheet, read=lambda: (b.filter(pc.invert(pc.is_in(b[ORIGIN], dropped))) for b in sheet.read()))


@dataclass
class _Totals:
    """The lines that adding a file up showed to be totals. Each is named by its origin."""

    lines: list[str] = field(default_factory=list)
    subtotals: bool = False  # one of those is not the first or the last line
    unequal: list[str] = field(default_factory=list)  # these are labelled as totals, but are not the sums
    last: str | None = None


@dataclass
class _Sum:
    """The sums of some lines' amounts."""

    lines: int = 0
    amounts: _Amounts = field(default_factory=lambda: defaultdict(Decimal))

    def add(self, amounts: _Amounts) -> None:
        self.lines += 1
        for place, amount in amounts.items():
            self.amounts[place] += amount

    def matches(self, amounts: _Amounts) -> bool:
        """Tells whether a line with these amounts states one of the sums, give or take the rounding of each line."""
        stated = {place: amount for place, amount in amounts.items() if place in self.amounts}
        # A zero is the sum of any column of zeros, so it counts only where the line has nothing else.
        stated = {place: amount for place, amount in stated.items() if amount} or stated
        equal = {place[0] for place, sum_ in stated.items() if abs(sum_ - self.amounts[place]) <= self._rounding(sum_)}
        # Some columns may hold averages or shares. But two lines may well agree in one column by chance.
        return bool(equal) and (self.lines > 1 or equal == {column for column, _ in stated})

    def _rounding(self, amount: Decimal) -> Decimal:
        exponent = int(amount.as_tuple().exponent)
        rounding = Decimal(self.lines).scaleb(exponent) / 2 if exponent < 0 else Decimal(0)
        return max(min(rounding, abs(amount) / 1000), abs(amount).scaleb(-12))  # the second is a double's own error


@dataclass(frozen=True)
class _TotalsFinder:
    columns: Sequence[str]
    summable: Sequence[str]

    def may_be_a_total(self, nearby: pa.RecordBatch, position: int) -> bool:
        """Tells whether a line has a label, or a gap, that the lines near it do not show to be ordinary."""
        (row,) = _rows(nearby[position : position + 1])
        if _is_labelled(row):
            return len(self.totals([nearby]).unequal) <= _CUT_SECTIONS
        gaps = (nearby[name].null_count for name in nearby.schema.names if name not in row)
        return position > 1 and self.has_only_amounts(row) and any(nulls <= 1 for nulls in gaps)

    def totals(self, batches: Iterable[pa.RecordBatch]) -> _Totals:
        found, whole, section, below_first = _Totals(), _Sum(), _Sum(), _Sum()
        first: _Row = {}
        always = set(self.columns)  # the columns that every ordinary line fills in
        for row in (row for batch in batches for row in _rows(batch)):
            amounts, is_labelled, found.last = self._amounts(row), _is_labelled(row), row[ORIGIN]
            is_bare = whole.lines > 1 and not always <= row.keys() and self.has_only_amounts(row)
            if is_labelled and (section.matches(amounts) or whole.matches(amounts)):
                found.lines.append(row[ORIGIN])
                section = _Sum()
            elif is_bare and any(amounts.values()) and whole.matches(amounts):
                found.lines.append(row[ORIGIN])
            else:
                found.unequal += [row[ORIGIN]] if is_labelled else []
                for each in (whole, section, *([below_first] if first else [])):
                    each.add(amounts)
                first = first or row
                always &= row.keys()
        found.subtotals = any(line != found.last for line in found.lines)
        if _is_labelled(first) and below_first.matches(self._amounts(first)):
            found.lines.insert(0, found.unequal.pop(0))
        return found

    def _amounts(self, row: _Row) -> _Amounts:
        found = ((name, mark, _number(row[name], mark)) for name in self.summable if name in row for mark in _MARKS)
        return {(name, mark): number for name, mark, number in found if number is not None}

    def has_only_amounts(self, row: _Row) -> bool:
        return row.keys() - {ORIGIN} == {name for name, _ in self._amounts(row)}


def _rows(batch: pa.RecordBatch) -> list[_Row]:
    return [{name: text.strip() for name, text in row.items() if text and text.strip()} for row in batch.to_pylist()]


def _is_labelled(row: _Row) -> bool:
    return any(len(text) < 80 and _LABEL.fullmatch(text) for name, text in row.items() if name != ORIGIN)


def _number(text: str, mark: str) -> Decimal | None:
    plain = plain_number(text.strip(_CURRENCY_SIGNS), mark) if len(text) <= _MOST_DIGITS else None
    return Decimal(plain) if plain and not re.search(r"[eE][-+]?\d{3}", plain) else None
