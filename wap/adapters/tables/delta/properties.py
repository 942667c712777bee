"""Reads a table's properties as Delta on Spark does."""

import re
from datetime import timedelta

LOG_RETENTION = "delta.logRetentionDuration"
FILE_RETENTION = "delta.deletedFileRetentionDuration"
TRANSACTION_RETENTION = "delta.setTransactionRetentionDuration"
MANIFESTS = "delta.compatibility.symlinkFormatManifest.enabled"
TYPE_WIDENING = "delta.enableTypeWidening"
_KEPT_BY_DEFAULT = {LOG_RETENTION: timedelta(days=30), FILE_RETENTION: timedelta(days=7)}
_PART = r"([+-]?)\s*(\d+\.?\d*|\.\d+)\s+(week|day|hour|minute|second|millisecond|microsecond|month|year)s?"


class Properties:
    """A table's properties, in any letter case, as writers other than Spark store them as they were typed."""

    def __init__(self, stated: dict[str, str]) -> None:
        self.stated = stated  # as the log spells them
        self._values = {name.lower(): value.strip() for name, value in stated.items()}

    def text(self, name: str) -> str | None:
        return self._values.get(name.lower())

    def is_on(self, name: str, *, default: bool = False) -> bool:
        return default if (text := self.text(name)) is None else text.lower() == "true"

    def number(self, name: str) -> int | None:
        return int(text) if re.fullmatch(r"[+-]?\d{1,18}", text := self.text(name) or "") else None

    def retention(self, name: str) -> timedelta | None:
        """Returns how long the log or a removed file is kept, with Delta's default."""
        return self.duration(name, _KEPT_BY_DEFAULT[name])

    def duration(self, name: str, default: timedelta | None = None) -> timedelta | None:
        """Parses an interval. Returns None for one that Delta would not take, such as one in months."""
        if (text := self.text(name)) is None:
            return default
        if not re.fullmatch(rf"(interval\s+)?{_PART}(\s+{_PART})*", text := text.lower()):
            return None
        parts = [(unit, float(sign + number)) for sign, number, unit in re.findall(_PART, text)]
        try:
            total = sum((timedelta(**{f"{unit}s": number}) for unit, number in parts if number), timedelta())
        except (TypeError, OverflowError):  # months and years have no fixed length
            return None
        return total if total >= timedelta() else None
