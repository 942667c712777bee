"""Finds numbers that come with a unit, do not cast, break their limits or are outliers."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from wap.core.sql.types import is_number
from wap.features.cleaning.errors import Error, Errors, Kind
from wap.features.cleaning.missing_values import is_marker
from wap.features.cleaning.sample import Series, Uncast, is_known, text_of
from wap.features.cleaning.simulation import as_type, breached, compiled, extracted
from wap.features.recipes.stated import Stated
from wap.recipe import Extract
from wap.recipe.texts import GROUPED_NUMBER, PLAIN_NUMBER

_SIGN = "[$€£¥₹]"
_MEASURED = re.compile(
    rf" *(?:(?P<before>{_SIGN}|(?:usd|eur|gbp)) *{GROUPED_NUMBER} *"
    rf"|{GROUPED_NUMBER}(?P<gap> *)(?P<after>{_SIGN}|%|°?[a-z]+(?:/[a-z]+)?)\.?(?P<remark> [^0-9]*)?)",
    re.IGNORECASE | re.ASCII,
)
_DECIMAL_COMMA = re.compile(r"\d,(\d\d?|\d{4,})(?!\d)|\.\d{3},")
_DECIMAL_POINT = re.compile(r"\d,\d{3}[.,]\d|\d\.(\d\d?|\d{4,})(?!\d)")
_LISTED = 20  # units, and remarks, in one step
_MOSTLY = 0.9
_FEW = 5  # values, of which a median says little
_OUTLIER_SPREADS = 3  # times the width of the middle 90%, past its end; a normal tail ends within one
_RARE = 0.005  # of the rows: so few below zero suggest that zero is a limit
_MOST_BREACHES = 0.5  # of the rows; past it the limit or the source is wrong, and not some values
# Commas part the units, and spaces part the spellings of one unit.
_UNITS_BY_QUANTITY = (
    "% percent pct",
    "$ usd dollar, € eur euro, £ gbp, ¥, ₹",
    "mg milligram, g gr gram gramme, kg kilo kilogram, oz ounce, lb pound, ton tonne",
    "ml millilitre milliliter, cl, l ltr litre liter, gal gallon",
    "mm millimetre millimeter, cm centimetre centimeter, m metre meter, km kilometre kilometer",
    "in inch inches, ft foot feet, yd yard, mi mile, sqft, sqm",
    "ms msec millisecond, s sec second, min minute, h hr hour, day, wk week, mo month, yr year",
    "km/h kph kmh, mph, m/s",
    "°c celsius, °f fahrenheit, deg degree",
    "kb, mb, gb, tb",
    "w watt, kw, kwh, v volt, hz, hp, kcal",
    "px pixel, pc piece, unit",
)
_SPELLINGS = [unit for units in _UNITS_BY_QUANTITY for unit in units.split(", ")]
_PLURALS = {f"{word}s": line for line in _SPELLINGS for word in line.split() if word.isalpha() and len(word) > 1}
_UNITS = _PLURALS | {word: line for line in _SPELLINGS for word in line.split()}  # equal for spellings of one unit
# With one of these, the digits are not the number.
_MULTIPLIERS = frozenset(
    {"k", "mn", "bn", "hundred", "thousand", "million", "billion", "dozen", "lakh", "crore"}
    | {"or", "plus", "half", "less", "more", "under", "over", "am", "pm", "cr", "dr"}
)


def extraction(series: Series, *, decimal: str | None) -> Extract | None:
    """Returns the step that strips a column's one unit, however spelt. Text that spells it one way needs none."""
    if not (series.is_text or is_number(series.type)):
        return None
    texts = {text: count for text, count in series.texts.items() if not is_marker(text)}
    by_unit: dict[str, Counter[str]] = defaultdict(Counter)
    spellings, remarks = set[str](), Counter[str]()
    matches = {text: found for text in texts if (found := _MEASURED.fullmatch(text))}
    for text, found in matches.items():
        if unit := _unit_of(found, is_text=series.is_text):
            by_unit[unit][text] = texts[text]
    if not by_unit:
        return None
    measured = max(by_unit.values(), key=Counter.total)
    plain = compiled(PLAIN_NUMBER)
    bare = {t: n for t, n in texts.items() if plain.fullmatch(t.strip())} if series.is_text else series.counts
    if measured.total() < _MOSTLY * sum(map(Counter.total, by_unit.values())) or not _is_same_scale(measured, bare):
        return None
    forms: Counter[str] = Counter({"": sum(bare.values())})
    for text, count in measured.items():
        found = matches[text]
        spellings.add((found["before"] or found["after"]).lower())
        remarks[(found["remark"] or "").strip().lower()] += count
        forms[compiled(GROUPED_NUMBER).sub("0", text)] += count
    is_uniform = max(count for form, count in forms.items() if form) >= _MOSTLY * forms.total()
    if series.is_text and (is_uniform or forms.total() < _MOSTLY * sum(texts.values())):
        return None
    listed = tuple(sorted(remark for remark, _ in remarks.most_common(_LISTED) if remark))
    thousands = _has_thousands(measured, texts, decimal)
    return Extract(column=series.name, units=tuple(sorted(spellings))[:_LISTED], remarks=listed, thousands=thousands)


def _has_thousands(measured: Collection[str], texts: Collection[str], decimal: str | None) -> bool:
    """Tells whether commas group thousands. 1,251 alone is ambiguous, so the contract or another value must tell."""
    if not any("," in text for text in measured) or any(map(_DECIMAL_COMMA.search, texts)):
        return False
    return decimal == "." or (decimal is None and any(map(_DECIMAL_POINT.search, texts)))


def _unit_of(found: re.Match[str], *, is_text: bool) -> str | None:
    """Returns the unit that a match spells. A lone letter that touches its number, as in 12G, more often is a code."""
    unit = (found["before"] or found["after"]).lower()
    if unit.isalpha() and len(unit) == 1 and not found["gap"] and (is_text or not found["after"].islower()):
        return None
    if _MULTIPLIERS.intersection(re.findall("[a-z]+", found[0].lower())):
        return None
    return _UNITS.get(unit) or (unit.removesuffix("s") if found["gap"] and not is_text else None)


def _is_same_scale(measured: Mapping[str, int], bare: Mapping[str, int]) -> bool:
    """Tells whether the values with a unit are on the scale of those without: 5% is not, among values such as 0.05."""
    if sum(bare.values()) < _FEW:
        return True
    own = np.repeat([float(extracted(text)) for text in measured], list(measured.values()))
    others = np.repeat([float(value) for value in bare], list(bare.values()))
    if len(own) < _FEW:
        return bool(others.min() / 2 <= np.median(own) <= others.max() * 2 or others.min() <= own[0] <= others.max())
    low, high = np.quantile(others, (0.05, 0.95), method="nearest")
    return bool(low <= np.median(own) <= high)


def uncast(series: Series, extract: Extract | None) -> Errors:
    """Finds the values that did not cast or, in a text column, that keep it from being read as numbers."""
    found: dict[str, Error] = {}
    if series.is_text:
        odd = [t for t in series.texts if not compiled(PLAIN_NUMBER).fullmatch(t.strip()) and not is_marker(t)]
        if sum(series.texts[t] for t in odd) <= (1 - _MOSTLY) * series.texts.total():
            found = dict.fromkeys(odd, Error(Kind.UNCAST, sure=False))
    for text in filter(compiled(extract.pattern).match, series.texts) if extract else ():
        if (meant := as_type(extracted(text), series.type)) is not None:
            found[text] = Error(Kind.UNCAST, meant=meant)
    rows = ((row, text_of(cell), isinstance(cell, Uncast)) for row, cell in enumerate(series.cells))
    return {row: found.get(text or "", Error(Kind.UNCAST)) for row, text, is_sent in rows if is_sent or text in found}


def out_of_range(series: Series, stated: Stated) -> Errors:
    """Finds outliers and breaches of limits. Extremes are often real, so only a limit on every row makes one sure."""
    if not is_number(series.type) or not series.counts:
        return {}
    numbers = np.array([float(cell) for cell in series.cells if is_known(cell)])
    low, high = map(float, np.quantile(numbers, (0.05, 0.95), method="nearest"))
    reach = _OUTLIER_SPREADS * (high - low)
    outliers = (value for value in series.counts if reach and not low - reach <= value <= high + reach)
    found = dict.fromkeys(outliers, Error(Kind.OUTLIER, sure=False))
    advised = stated.advised or ({"least": 0} if 0 < np.mean(numbers < 0) <= _RARE else {})
    for limits, is_firm in ((advised, False), (stated.limits, True)):
        outside = [value for value in series.counts if breached(limits, value) is not None] if limits else []
        are_few = sum(series.counts[value] for value in outside) <= _MOST_BREACHES * len(numbers)
        found |= dict.fromkeys(outside, Error(Kind.INTERVAL, is_firm and are_few))
    return {row: found[cell] for row, cell in enumerate(series.cells) if cell in found}
