"""Builds links: to pages of the server, or within one saved file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.reporting.board import State, Tile


@dataclass(frozen=True)
class Links:
    root: str = field(default="", kw_only=True)  # the path that a proxy serves the page under, with no slash at its end

    def page(self, name: str = "") -> str:
        return f"{self.root}/{name}"

    def table(self, table: str, view: str = "", **query: object) -> str | None:
        stated = {name: _query_value(value) for name, value in query.items() if value not in (None, [])}
        path = f"{self.root}/tables/{quote(table, safe='')}{'/' * bool(view)}{view}"
        return f"{path}?{urlencode(stated, doseq=True)}" if stated else path

    def tiles(self, table: str, *tiles: Tile) -> str | None:
        """Returns the link to one partition or, for several, to the list of their period."""
        if tiles[1:]:
            return self.table(table, "period", first=tiles[0].moment, last=tiles[-1].moment)
        if (tile := tiles[0]).state is State.MISSING and not tile.given_up:
            return None
        batch = tile.judged.batch if tile.judged and not tile.moment else None
        return self.table(table, "partition", key=tile.key, batch=batch)

    def incident(self, incident: Incident) -> str | None:
        return self.table(incident.table, f"incidents/{incident.id}")


@dataclass(frozen=True)
class Anchors(Links):
    """Links within a saved file. What is not in the file gets no link."""

    sections: Mapping[tuple[PartitionKey, str], int]  # by partition and batch

    def table(self, table: str, view: str = "", **query: object) -> str | None:
        return None

    def tiles(self, table: str, *tiles: Tile) -> str | None:
        held = (self.sections.get((tile.key, tile.judged.batch)) for tile in tiles if tile.judged)
        return next((f"#partition-{number}" for number in held if number), None)


def _query_value(value: object) -> object:
    return value.to_json() if isinstance(value, PartitionKey) else value
