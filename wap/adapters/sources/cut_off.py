"""Tells a file that was cut off in its last value from one that only lacks its last line end."""

import re
from collections import Counter
from collections.abc import Sequence

from wap.core.model.source_notes import Flaw

LINES_COMPARED = 2000  # down to the last
_NUMBER = re.compile(r"[-+(]?\D{0,3}\d[\d.,' ]*")
_FRACTION = re.compile(r"[.,](\d*)$")
_TIME = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d[-/.]\d\d[-/.]\d{4}.*|\d\d:\d\d.*")
_CHANCE_OF_TENTHS = 5  # lines; fewer may all have one decimal by chance
_CHANCE_OF_WIDTH = 20  # lines; fewer may all be equally long by chance


def cut_off(values: Sequence[str | None], column: str, file: str, origin: str) -> Flaw | None:
    """Returns a flaw if a last line with no line end seems cut off. `values` are the last column's, down to it."""
    *above, last = ((value or "").strip() for value in values)
    if not (lacking := _lacking(last, above)):
        return None
    message = (
        f"{origin} lacks both its line end and {lacking.format(column)}, so the file seems to be cut off. "
        "Send the whole file. If it is whole, end its last line, or override"
    )
    return Flaw("cut_off", "rows_lost", message, file)


def _lacking(last: str, above: Sequence[str]) -> str | None:
    filled = [text for text in above if text]
    if not filled:
        return None
    if not last:
        return "the {} that every line above has" if len(filled) == len(above) else None
    if last in ("-", "+") or _NUMBER.fullmatch(last):
        numbers = [text for text in filled if _NUMBER.fullmatch(text)]
        if numbers and last not in filled and _has_lost_decimals(last, numbers):
            return "the decimals that {} has in the lines above"
    if _is_short_of_its_form(last, filled) or _is_start_of_a_usual_word(last, filled):
        return "the end of its {}, to judge by the lines above"
    return None


def _has_lost_decimals(last: str, numbers: Sequence[str]) -> bool:
    if last[-1] in ".,":
        return True
    fractions = [_fraction(text) for text in numbers]
    places = {len(fraction) for fraction in fractions}
    # A writer that drops trailing zeros gives 10.5 and then 12, so the lines above must show one that does not.
    is_padded = any(fraction.endswith("0") for fraction in fractions)
    is_fixed = len(places) == 1 and (min(places) > 1 or len(numbers) >= _CHANCE_OF_TENTHS)
    return len(_fraction(last)) < min(places) and (is_padded or is_fixed)


def _fraction(number: str) -> str:
    return found[1] if (found := _FRACTION.search(number)) else ""


def _is_short_of_its_form(last: str, filled: Sequence[str]) -> bool:
    """Tells whether the values above have a fixed width, as dates and codes do, and the last stops short of it."""
    if not all(len(text) > len(last) for text in filled):
        return False
    if all(map(_TIME.fullmatch, filled)):
        return all(_form(text).startswith(_form(last)) for text in filled)
    is_padded = any(re.fullmatch(r"0\d+", text) for text in filled)
    return len(set(map(len, filled))) == 1 and (is_padded or len(filled) >= _CHANCE_OF_WIDTH)


def _form(text: str) -> str:
    return re.sub(r"\d", "0", text)


def _is_start_of_a_usual_word(last: str, filled: Sequence[str]) -> bool:
    """Tells whether the column repeats a few words, and the last value is only the start of one."""
    counts = Counter(filled)
    if last in counts or 2 * len(counts) > len(filled):
        return False
    return any(word.startswith(last) and not _NUMBER.fullmatch(word) for word in counts)
