"""The `schedule` of a contract, which says when the table's job runs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, Field

from wap.core.contract.documents import Document, short_form

_NAMED = {"hourly": "0 * * * *", "daily": "0 0 * * *", "weekly": "0 0 * * 1", "monthly": "0 0 1 * *"}
_PERIODS = {"current": 0, "previous": 1}
_CRON_FIELDS, _CRON_CHARACTERS = 5, 200


def _cron(stated: str) -> str:
    from croniter import CroniterError, croniter

    word = stated.strip().lower()
    cron = "0 0 * * 0" if word == "@weekly" else _NAMED.get(word.removeprefix("@"), stated)
    with suppress(CroniterError):
        if len(cron) <= _CRON_CHARACTERS and len(cron.split()) == _CRON_FIELDS and croniter(cron).get_next():
            return cron
    raise ValueError(f'write it as {", ".join(_NAMED)} or a cron line of five fields, such as "0 2 * * *"')


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("write a time zone by its name, such as Europe/Berlin") from None


def _periods_back(stated: Any) -> Any:
    if isinstance(stated, str) and stated not in _PERIODS:
        raise ValueError("write current, previous, or the number of periods back")
    return _PERIODS[stated] if isinstance(stated, str) else stated


TimeZone = Annotated[str, AfterValidator(_zone)]
PeriodsBack = Annotated[int, BeforeValidator(_periods_back), Field(ge=0, le=1000)]


class Schedule(Document):
    cron: Annotated[str, AfterValidator(_cron)]
    timezone: TimeZone = "UTC"
    brings: PeriodsBack = 1  # a run brings the rows of the period that lies this many before its own

    _short_form = short_form("cron", str)

    def runs(self, start: datetime, *, backwards: bool = False) -> Iterator[datetime]:
        """Yields the scheduled times after `start`, or before it, in UTC."""
        from croniter import croniter

        times = croniter(self.cron, start.astimezone(ZoneInfo(self.timezone)))
        while True:
            at = (times.get_prev if backwards else times.get_next)(datetime).astimezone(UTC)
            # When the clocks go back an hour comes twice, and a job that is set for it runs once.
            if not at.astimezone(ZoneInfo(self.timezone)).fold or self.cron.split()[1] == "*":
                yield at
