"""The `anomalies` settings of a contract."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from wap.core.contract.documents import Document, Names, as_list, short_form

_DEFAULT_Z = 5  # usual errors, for a column's level; real data has far heavier tails than a normal curve
_SENSITIVITIES = {"off": 0, "low": 0.5, "normal": 1, "high": 1.5}
_DAY = re.compile(r"(\d{4}-)?\d\d-\d\d")


def _sensitivity(stated: Any) -> Any:
    if isinstance(stated, str) and stated.lower() not in _SENSITIVITIES:
        raise ValueError(f"it should be one of {', '.join(_SENSITIVITIES)}, or a number")
    return _SENSITIVITIES[stated.lower()] if isinstance(stated, str) else stated


def _holiday(stated: str) -> str:
    if _DAY.fullmatch(stated):
        date.fromisoformat(f"2000-{stated}"[-10:])
    else:
        _public_holidays(stated)
    return stated


def _holiday_on(day: date, stated: str) -> str | None:
    if _DAY.fullmatch(stated):
        return stated if day.isoformat().endswith(stated) else None
    return str(_public_holidays(stated).get(day, "")) or None


@cache
def _public_holidays(place: str) -> Any:
    import holidays

    country, _, subdivision = place.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdivision or None)
    except NotImplementedError:
        raise ValueError(f"{place} is no day or country. Write 2024-11-29, 12-24, US or DE-BY") from None


Sensitivity = Annotated[float, BeforeValidator(_sensitivity), Field(ge=0, le=10)]
Holiday = Annotated[str, BeforeValidator(str), AfterValidator(_holiday)]


class AnomalySettings(Document):
    enabled: bool = True
    sensitivity: Sensitivity = 1
    columns: dict[str, Sensitivity] = Field(default_factory=dict)
    ignore: Names = ()
    z: Annotated[float, Field(gt=0)] = _DEFAULT_Z
    min_history: Annotated[int, Field(ge=8, le=100)] = 28  # partitions; four weeks show each weekday four times
    holidays: Annotated[tuple[Holiday, ...], BeforeValidator(as_list)] = ()
    accept: Annotated[frozenset[date], BeforeValidator(as_list)] = frozenset()

    _short_form = short_form("enabled", bool)

    @property
    def z_factor(self) -> float:
        return self.z / _DEFAULT_Z

    def sensitivity_of(self, columns: Sequence[str]) -> float:
        stated = {name.lower(): level for name, level in (*self.columns.items(), *((name, 0) for name in self.ignore))}
        return min((stated.get(name.lower(), self.sensitivity) for name in columns), default=self.sensitivity)

    def holiday(self, moment: datetime | None) -> str | None:
        """Returns the name of the holiday on which a moment falls, if any."""
        names = (_holiday_on(moment.date(), stated) for stated in self.holidays if moment)
        return next(filter(None, names), None)

    def accepts(self, moment: datetime | None) -> bool:
        return moment is not None and moment.date() in self.accept
