"""Places partitions in series and in time. The ledger stores each place, so a change here needs a migration."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from wap.core.model.partition import PartitionKey, spell

_YEAR = r"((?:19|20|21)\d\d)"
_DAY_AND_HOUR = re.compile(_YEAR + r"([-/_.]?)(\d\d)\2(\d\d)(?:[-/_ T]?(\d\d))?")
_PERIOD = re.compile(_YEAR + r"(?:[-/_.](\d\d)|-?[Qq]([1-4])|-?[Ww](\d\d))")
_BARE_MONTH = re.compile(_YEAR + r"(\d\d)")  # as likely a code, so its column's name must say that it is not
_NAMES_A_MONTH = re.compile(r"month|mon|mth|ym|yyyymm|period|date|dt|ds", re.IGNORECASE)
_PART_NAMES = {"year": "year|yr|yyyy", "month": "month|mon|mth|mm", "day": "day|dd", "hour": "hour|hr|hh"}
_GRAIN_NAMES = {  # the finest first
    "hour": _PART_NAMES["hour"],
    "day": _PART_NAMES["day"],
    "week": "week|wk",
    "month": _PART_NAMES["month"],
    "quarter": "quarter|qtr",
    "year": _PART_NAMES["year"],
}
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_PROBE = datetime(2024, 11, 13, 12)  # each way of spelling a key cuts this moment to another start
_GRAINS = {
    datetime(2024, 11, 13): "day",
    datetime(2024, 11, 11): "week",
    datetime(2024, 11, 1): "month",
    datetime(2024, 10, 1): "quarter",
    datetime(2024, 1, 1): "year",
}


@dataclass(frozen=True)
class Place:
    series: PartitionKey  # the values of the columns that are not time
    moment: datetime | None  # None where the key tells no time: its history is then its own earlier publications


@lru_cache(maxsize=2**16)
def place(key: PartitionKey) -> Place:
    """Returns a key's series and time. The time is one column, with any hour from another, or a column a part."""
    parts = {part: (name, int(text)) for name, text in key.parts if text and (part := _part(name, text))}
    numbers, spent = {part: number for part, (_, number) in parts.items()}, {name for name, _ in parts.values()}
    dated = {name: moment for name, text in key.parts if text and (moment := _moment(name, text))}
    try:
        if dated:
            # Of a month and a day, the day is the time. Of two days, the first is, and the other names the series.
            length = max(len(text or "") for name, text in key.parts if name in dated)
            own = {name for name, text in key.parts if name in dated and len(text or "") < length}
            name, moment = next((name, moment) for name, moment in dated.items() if name not in own)
            own.add(name)
            return Place(_without(key, spent | own), moment.replace(hour=numbers.get("hour", moment.hour)))
        if "year" in numbers:
            moment = datetime(numbers["year"], numbers.get("month", 1), numbers.get("day", 1), numbers.get("hour", 0))
            return Place(_without(key, spent), moment)
    except ValueError:
        pass
    return Place(key, None)


def is_instant(key: PartitionKey) -> bool:
    """Tells whether a key's time names its zone, and so is in UTC. Any other is by some local clock."""
    series = place(key).series.columns
    return any(re.fullmatch(r"\d{4}-.*T.*Z", text or "") for name, text in key.parts if name not in series)


def names_whole_days(key: PartitionKey) -> bool:
    """Tells whether the name of a key's time says that it stands for a day or more, as `order_date` does."""
    return _named_grain(key) not in (None, "hour")


def in_time_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return sorted(keys, key=lambda key: (place(key).moment or datetime.min, key.order()))


def key_at(like: PartitionKey, moment: datetime) -> PartitionKey:
    """Returns the key that the same series would have at another time."""
    series = place(like).series.columns
    return PartitionKey(tuple((n, t if n in series or not t else _spelt(moment, n, t)) for n, t in like.parts))


@lru_cache(maxsize=2**16)
def period(key: PartitionKey) -> tuple[datetime, datetime] | None:
    """Returns when a partition starts and ends, by how its key is spelt and named. None where it tells no time.

    A date or a time at the start of the period that its column names, as in month=2024-03-01, stands for all of it.
    """
    at = place(key)
    if (start := at.moment) is None:
        return None
    spelt = _GRAINS.get(place(key_at(key, _PROBE)).moment or _PROBE, "hour")
    named = _named_grain(key) or spelt
    try:
        fits = [grain for grain in (spelt, named) if _is_start(start, grain)]
        return start, max((_end(start, grain) for grain in fits), default=_end(start, spelt))
    except (ValueError, OverflowError):
        return start, datetime.max


def _named_grain(key: PartitionKey) -> str | None:
    words = {word for name in key.columns if name not in place(key).series.columns for word in _words(name)}
    named = next((grain for grain, names in _GRAIN_NAMES.items() if words & set(names.split("|"))), None)
    return named or ("day" if words & {"date", "dt", "ds"} else None)


def _is_start(moment: datetime, grain: str) -> bool:
    if grain in MONTHS_IN:
        return moment == datetime(moment.year, moment.month, 1)
    return grain == "hour" or moment == datetime(moment.year, moment.month, moment.day)


def _end(start: datetime, grain: str) -> datetime:
    if grain not in MONTHS_IN:
        return start + timedelta(**{f"{grain}s": 1})
    years, month = divmod(start.month - 1 + MONTHS_IN[grain], 12)
    return datetime(start.year + years, month + 1, 1)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", name)]


def _spelt(moment: datetime, name: str, like: str) -> str | None:
    numbers: tuple[int, ...]
    if part := _part(name, like):
        return str(getattr(moment, part)).zfill(len(like) if like.startswith("0") else 1)
    if found := _DAY_AND_HOUR.fullmatch(like):
        numbers = (moment.year, -1, moment.month, moment.day, moment.hour)
    elif found := _PERIOD.fullmatch(like):
        year, week, _ = moment.isocalendar()
        numbers = (year if found[4] else moment.year, moment.month, (moment.month + 2) // 3, week)
    elif found := _BARE_MONTH.fullmatch(like):
        numbers = (moment.year, moment.month)
    else:
        return spell(moment.replace(tzinfo=datetime.fromisoformat(like).tzinfo and UTC))
    for group, number in enumerate(numbers, 1):
        if number >= 0 and found[group]:
            like = like[: found.start(group)] + str(number).zfill(len(found[group])) + like[found.end(group) :]
    return like


def _part(name: str, text: str) -> str | None:
    """Returns the part of a date that a column has, by its name's last word, as in `order_year` or `orderYear`."""
    word = _words(name)[-1]
    named = (part for part, names in _PART_NAMES.items() if word in names.split("|"))
    return next(named, None) if re.fullmatch(r"[0-9]{1,4}", text) else None


def _moment(name: str, text: str) -> datetime | None:
    try:
        if found := _DAY_AND_HOUR.fullmatch(text):
            return datetime(int(found[1]), int(found[3]), int(found[4]), int(found[5] or 0))
        if found := _PERIOD.fullmatch(text):
            year, month, quarter, week = (int(number or 0) for number in found.groups())
            return datetime.fromisocalendar(year, week, 1) if week else datetime(year, month or 3 * quarter - 2, 1)
        if (found := _BARE_MONTH.fullmatch(text)) and _NAMES_A_MONTH.search(name):
            return datetime(int(found[1]), int(found[2]), 1)
        if re.match(r"(\d{4}-\d\d-\d\d|\d{8}[ T])", text):
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        pass
    return None


def _without(key: PartitionKey, columns: Iterable[str]) -> PartitionKey:
    return PartitionKey(tuple((name, text) for name, text in key.parts if name not in columns))


def as_instant(value: date, zone: tzinfo = UTC) -> datetime:
    """Returns a time in UTC. A date stands for its start, and what names no zone is in `zone`."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
