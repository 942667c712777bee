"""A published table as one call sees it."""

from collections.abc import Callable

from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.location import Location


class Destination:
    """`find` gives None for a name that its catalog does not have yet."""

    def __init__(self, name: str, find: Callable[[], Location | None], zone: str | None = None) -> None:
        self._name, self._find, self._zone = name, find, zone
        self._location: Location | None = None
        self._snapshot: Snapshot | None = None

    @property
    def location(self) -> Location | None:
        self._location = self._location or self._find()
        return self._location

    def latest(self) -> Snapshot | None:
        """Replays the log only if it has grown."""
        if self._snapshot is None or not self._snapshot.is_latest():
            self._snapshot = Snapshot.latest(location, self._zone) if (location := self.location) else None
        return self._snapshot

    def forget(self) -> None:
        """Has the log replayed again, as one of its earlier commits has changed."""
        self._snapshot = None

    def __str__(self) -> str:
        return self._name
