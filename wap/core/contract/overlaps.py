"""Finds the tables whose places overlap, without comparing each pair."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath

from wap.core.location import Location, ObjectPath, overlap

_Parts = tuple[str, ...]


class Overlaps:
    """An index of the tables' places, by the folders on the way to each."""

    def __init__(self, places: Mapping[str, Location]) -> None:
        self.places = places
        self._at: dict[_Parts, list[str]] = defaultdict(list)
        self._inside: dict[_Parts, list[str]] = defaultdict(list)
        for name, place in places.items():
            self._at[parts := _parts(place)].append(name)
            for length in range(len(parts)):
                self._inside[parts[:length]].append(name)

    def first_with(self, table: str) -> str | None:
        """Returns another table that is at the table's place, inside it or around it."""
        if (own := self.places.get(table)) is None:
            return None
        parts = _parts(own)
        around = (name for length in range(len(parts) + 1) for name in self._at.get(parts[:length], ()))
        near = (*around, *self._inside.get(parts, ()))
        return next((name for name in near if name != table and overlap(own, self.places[name])), None)


def _parts(place: Location) -> _Parts:
    return PurePosixPath("/", place.key).parts if isinstance(place, ObjectPath) else PurePosixPath(str(place)).parts
