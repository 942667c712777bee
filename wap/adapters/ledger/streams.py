"""How far each of a table's streams has come. The last event of one kind has them all."""

from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from wap.adapters.ledger.database import Records
from wap.adapters.ledger.schema import signals
from wap.core.model.partition import PartitionKey
from wap.core.model.report import plain
from wap.core.model.stream import Progress

_ADVANCED = "stream_advanced"
_REMEMBERED = timedelta(days=90)  # a stream that is silent for longer loses its watermark, and none of its rows


class Streams(Records):
    def all(self) -> dict[str, Progress]:
        """Returns each stream's progress, by the id of its query."""
        with self._database.reading() as connection:
            return {each.query: each for each in self._read(connection)}

    def record(self, own: Progress) -> list[Progress]:
        """Stores a stream's progress and returns the others'. One with the same checkpoint has ended, so it goes."""
        with self._database.writing(self._table) as connection:
            recent = (each for each in self._read(connection) if own.heard_at - each.heard_at < _REMEMBERED)
            others = [each for each in recent if each.query != own.query and each.checkpoint != own.checkpoint]
            self._event(connection, _ADVANCED, {"streams": [plain(vars(each)) for each in (own, *others)]})
        return others

    def filling(self) -> dict[PartitionKey, str]:
        """Returns the signalled partitions that are not complete, each with its last publication."""
        shown = sa.select(signals.c.partition_key, signals.c.publication)
        return dict(self._select(shown.where(self._ours(signals), ~signals.c.complete)))

    def _read(self, connection: sa.Connection) -> list[Progress]:
        last = connection.scalar(self._last_details(_ADVANCED))
        return [_progress(each) for each in last["streams"]] if last else []


def _progress(details: dict[str, Any]) -> Progress:
    times = ("heard_at", "awaited_until", "watermark", "newest")
    fields: dict[str, Any] = details | {name: datetime.fromisoformat(details[name]) for name in times if details[name]}
    return Progress(**fields)
