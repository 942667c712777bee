"""Guesses a column's purpose from its name. Data shows what has held so far; the name shows if that is by design."""

import re

_PERSONAL = re.compile(
    r"(^name|(^|_)(e_?mail|(tele|cell)?phone|mobile|fax|ssn|passport|iban|password|ip|address|street|surname|dob|birth"
    r"|birth_?(day|date)|(credit_)?card|(first|last|middle|given|family|full|user|customer|contact|patient)_?name))"
    r"(_?(address|number|no|line))?(_?\d+)?$"
)
_IDENTIFIER = re.compile(r"(^|_)(id|uid|uuid|guid|key|no|nr|number)$")
_CODE = re.compile(r"(^|_)(zip|zip_?code|post(al)?_?code|fips|(tele)?phone(_number)?|isbn|ean|upc|gtin)$")
_DAY = re.compile(r"((event|partition|business|load|snapshot)_)?(day|date|dt|ds)")
_SIGNED = re.compile(
    r"(^|_)(temp|temperature|lat|latitude|lon|long|lng|longitude|altitude|elevation"
    r"|balance|profit|margin|net|delta|diff|change|growth|delay|offset)(_|$)"
)
_ENUMERATION = re.compile(r"(^|_)(status|type|kind|category|class|level|tier|priority|method|mode|channel)$")
_SOURCE = re.compile(r"(data_?)?(source|src|feed|provider)(_?(name|id|code|system))?")
_BOUNDS = {("min", "max"), ("minimum", "maximum"), ("lo", "hi"), ("low", "high"), ("start", "end"), ("begin", "end")}
# Pairs of stages in time. Each matches the start of a word, as `ship` does `shipped`.
_STAGES = (
    *(("start", "end"), ("start", "finish"), ("start", "stop"), ("begin", "end"), ("from", "to"), ("first", "last")),
    *(("creat", "updat"), ("creat", "modif"), ("creat", "clos"), ("open", "clos"), ("issu", "expir")),
    *(("order", "ship"), ("ship", "deliver"), ("sent", "receiv"), ("pickup", "dropoff")),
)


def snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name))).lower()


def is_personal(name: str) -> bool:
    return bool(_PERSONAL.search(snake_case(name)))


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(snake_case(name)))


def is_code(name: str) -> bool:
    """Tells whether a name is that of a code that may start with a zero, even if today's values do not."""
    return bool(_CODE.search(snake_case(name)))


def is_own_identifier(name: str, table: str) -> bool:
    """Tells whether a column identifies its own table's rows, as `order_id` does in `orders`, and not another's."""
    own = snake_case(table)
    return is_identifier(name) and snake_case(name).rpartition("_")[0] in ("", own, own.removesuffix("s"))


def is_day(name: str) -> bool:
    return bool(_DAY.fullmatch(snake_case(name)))


def may_be_negative(name: str) -> bool:
    return bool(_SIGNED.search(snake_case(name)))


def is_enumeration(name: str) -> bool:
    return bool(_ENUMERATION.search(snake_case(name)))


def is_source(name: str) -> bool:
    """Tells whether a column says where each row was got from."""
    return bool(_SOURCE.fullmatch(snake_case(name)))


def are_in_order(first: str, second: str, *, times: bool) -> bool:
    """Tells whether two names differ only in words such as `min` and `max` or, for times, `created` and `updated`."""
    ours, theirs = (snake_case(name).split("_") for name in (first, second))
    differing = [(a, b) for a, b in zip(ours, theirs, strict=False) if a != b]
    if len(ours) != len(theirs) or len(differing) != 1:
        return False
    ((a, b),) = differing
    in_stages = times and any(a.startswith(early) and b.startswith(late) for early, late in _STAGES)
    return in_stages or ((a, b) in _BOUNDS and not is_identifier(first))
