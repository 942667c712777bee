"""A partition's profile, and the JSON that the ledger keeps of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wap.core.profile.relations import Relations
from wap.core.profile.segments import MOST_VALUES, Segments
from wap.core.profile.sketch import Sketch, packed, unpacked

DECILES = tuple(f"p{rank}" for rank in range(10, 100, 10))


class Form(StrEnum):
    NUMBER = "number"
    TIME = "time"  # in seconds since 1970
    TEXT = "text"
    FLAG = "flag"
    OTHER = "other"  # only its nulls are counted


@dataclass(frozen=True)
class ColumnProfile:
    form: Form
    stats: Mapping[str, float]
    sampled: int = 0  # values that the statistics other than `nulls`, `min` and `max` come from
    values: Sketch | None = None
    pairs: int = 0  # bits for the pairs of characters in its text
    digest: int = 0  # equal for the same values in any order

    @property
    def deciles(self) -> NDArray[np.float64] | None:
        return np.array([self.stats[name] for name in DECILES]) if DECILES[1] in self.stats else None

    def with_stats(self, more: Mapping[str, float]) -> "ColumnProfile":
        return ColumnProfile(self.form, {**self.stats, **more}, self.sampled, self.values, self.pairs, self.digest)

    def to_json(self) -> dict[str, Any]:
        extras = {
            "sampled": self.sampled,
            "values": self.values and self.values.to_json(),
            "pairs": self.pairs and packed(self.pairs.to_bytes(-(-self.pairs.bit_length() // 8))),
            "digest": self.digest,
        }
        return {"form": self.form.value, **self.stats, **{name: extra for name, extra in extras.items() if extra}}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        stats = dict(fields)
        form, sampled, digest = Form(stats.pop("form", Form.NUMBER)), stats.pop("sampled", 0), stats.pop("digest", 0)
        values, pairs = stats.pop("values", None), stats.pop("pairs", None)
        bits = int.from_bytes(unpacked(pairs)) if pairs else 0
        return cls(form, stats, sampled, values and Sketch.from_json(values), bits, digest)


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: Mapping[str, ColumnProfile]
    sampled: int = 0
    repeats: float | None = None  # the share of rows that are a further copy of another
    row_hashes: Sketch | None = None
    relations: Relations = field(default_factory=Relations)
    segments: Segments = field(default_factory=Segments)
    by_text: bool = False  # the sample was drawn by a hash that includes the text
    derived: dict[type, Any] = field(default_factory=dict, init=False, compare=False, repr=False)  # its other forms

    @cached_property
    def kept_segments(self) -> Segments:
        """The segments that may be stored. Those of a masked column are left out."""
        sketches = ((name, column.values) for name, column in self.columns.items())
        return self.segments.known_to({name: s for name, s in sketches if s and len(s.hashes) <= MOST_VALUES})

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "columns": {name: column.to_json() for name, column in self.columns.items()},
            "sampled": self.sampled,
            "repeats": self.repeats,
            "row_hashes": self.row_hashes and self.row_hashes.to_json(),
            "relations": self.relations.to_json(),
            **({"segments": segments} if (segments := self.kept_segments.to_json()) else {}),
            **({"by_text": True} if self.by_text else {}),
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        hashes = fields.get("row_hashes")
        return cls(
            fields["rows"],
            {name: ColumnProfile.from_json(column) for name, column in fields["columns"].items()},
            fields.get("sampled", 0),
            fields.get("repeats"),
            Sketch.from_json(hashes) if hashes else None,
            Relations.from_json(fields.get("relations", ())),
            Segments.from_json(fields.get("segments", ())),
            fields.get("by_text", False),
        )
