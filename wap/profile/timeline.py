"""Which partitions form one history, and in what order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from wap.batch.partition import PartitionKey

_CALENDAR_PARTS = ("year", "month", "day", "hour")
_DAY_OR_TIME = re.compile(r"(\d{4}-\d\d-\d\d|(19|20)\d{6})([ T]\d\d.*)?")


@dataclass(frozen=True)
class Place:
    series: PartitionKey  # the values of the columns that are not time
    moment: datetime | None  # None where the key tells no time: its history is then its own earlier publications


@lru_cache(maxsize=2**16)
def place(key: PartitionKey) -> Place:
    """Time is a date or a timestamp, with an `hour` column if there is one, or `year`, `month`, `day` and `hour`."""
    numbers = {name.lower(): int(text) for name, text in key.parts if text and re.fullmatch(r"\d{1,4}", text)}
    dated = [(name, text) for name, text in key.parts if text and _DAY_OR_TIME.fullmatch(text + _day_if_month(text))]
    try:
        if dated:
            name, text = dated[0]
            moment = datetime.fromisoformat(text + _day_if_month(text))
            moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            spent = {name.lower(), *(numbers.keys() & _CALENDAR_PARTS)}
            return Place(_without(key, spent), moment.replace(hour=numbers.get("hour", moment.hour)))
        if "year" in numbers:
            moment = datetime(numbers["year"], numbers.get("month", 1), numbers.get("day", 1), numbers.get("hour", 0))
            return Place(_without(key, _CALENDAR_PARTS), moment)
    except ValueError:
        pass
    return Place(key, None)


def in_time_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return sorted(keys, key=lambda key: (place(key).moment or datetime.min, key.order()))


def _day_if_month(text: str) -> str:
    return "-01" if re.fullmatch(r"\d{4}-\d\d", text) else ""


def _without(key: PartitionKey, columns: Iterable[str]) -> PartitionKey:
    return PartitionKey(tuple((name, text) for name, text in key.parts if name.lower() not in columns))
