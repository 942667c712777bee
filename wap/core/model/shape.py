"""A source's columns as it sends them, and what has changed from one such shape to another."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from wap.core.sql.casts import is_wider
from wap.core.sql.types import parse_type

EITHER = " or "  # between the formats that a column's values leave open


@dataclass(frozen=True)
class SentColumn:
    name: str
    type: str  # for loose text, the one that it is read as, or the wider one that it needs
    format: str | None  # of dates that come as text, such as M/D/YY H:MM
    known_as: str


@dataclass(frozen=True)
class Change:
    kind: Literal["renamed", "added", "removed", "widened", "retyped", "reformatted", "reordered"]
    column: str | None  # as the table knows it
    before: str | None = None
    after: str | None = None

    def __str__(self) -> str:
        return {
            "renamed": f"{self.before} is renamed to {self.after}",
            "added": f"{self.column} is added",
            "removed": f"{self.column} is removed",
            "widened": f"{self.column} is widened from {self.before} to {self.after}",
            "retyped": f"{self.column} changes its type from {self.before} to {self.after}",
            "reformatted": f"{self.column} changes its format from {self.before} to {self.after}",
            "reordered": "the columns are in another order",
        }[self.kind]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Shape:
    columns: tuple[SentColumn, ...] = ()

    @cached_property
    def id(self) -> str:
        sent = [(each.name.lower(), each.type, each.format) for each in self.columns]
        return hashlib.sha256(repr(sent).encode()).hexdigest()[:12]

    @property
    def is_in_doubt(self) -> bool:
        return any(EITHER in (each.format or "") for each in self.columns)

    def settled_by(self, earlier: "Shape") -> Self:
        """Gives each column with ambiguous dates, such as 1/2/2024, the format that it had before."""
        known = {each.known_as.lower(): each.format for each in earlier.columns}

        def settled(column: SentColumn) -> SentColumn:
            had = known.get(column.known_as.lower())
            return replace(column, format=had) if had in (column.format or "").split(EITHER) else column

        return type(self)(tuple(map(settled, self.columns)))

    def under(self, renames: Mapping[str, str]) -> Self:
        """Applies the renames, which are keyed by the sent name. It skips one whose new name is taken."""
        taken = {each.known_as.lower() for each in self.columns}
        free = {sent.lower(): name for sent, name in renames.items() if name.lower() not in taken}
        return type(self)(tuple(replace(c, known_as=free.get(c.known_as.lower(), c.known_as)) for c in self.columns))

    def changes_since(self, earlier: "Shape") -> Iterator[Change]:
        old, new = ({each.known_as.lower(): each for each in shape.columns} for shape in (earlier, self))
        for key, column in new.items():
            yield from _changes(old[key], column) if key in old else [Change("added", column.known_as)]
        yield from (Change("removed", column.known_as) for key, column in old.items() if key not in new)
        if [key for key in old if key in new] != [key for key in new if key in old]:
            yield Change("reordered", None)

    def to_json(self) -> list[dict[str, Any]]:
        return [vars(each) for each in self.columns]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Self:
        return cls(tuple(SentColumn(**each) for each in stored))


def _changes(old: SentColumn, new: SentColumn) -> Iterator[Change]:
    if old.name.lower() != new.name.lower():
        yield Change("renamed", new.known_as, old.name, new.name)
    if old.type != new.type:
        wider = is_wider(parse_type(new.type), parse_type(old.type))
        yield Change("widened" if wider else "retyped", new.known_as, old.type, new.type)
    if old.format and new.format and old.format != new.format:
        yield Change("reformatted", new.known_as, old.format, new.format)
