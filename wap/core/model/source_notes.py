"""Facts from reading a text file that its typed rows no longer show."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.model.partition import PartitionKey
from wap.core.sql.relations import RESERVED_PREFIX
from wap.core.sql.types import is_time

AS_SENT = "_as_sent"  # in a batch's folder: its rows again, with the text that some of their values came as
_TEXT_PREFIX = f"{RESERVED_PREFIX}text_"


def loses_its_spelling(type_: pa.DataType | None) -> bool:
    """Tells whether a value of this type may print differently from the text that it was read from."""
    return type_ is not None and (is_time(type_) or kinds.is_floating(type_) or kinds.is_boolean(type_))


def text_column(name: str) -> str:
    """Returns the name under which a typed column's text is kept beside it."""
    return _TEXT_PREFIX + name.lower()


def is_text_column(name: str) -> bool:
    return name.startswith(_TEXT_PREFIX)


@dataclass(frozen=True)
class Flaw:
    """A sign that a file's lines are not the rows that its sender meant. It holds the partitions that it touches."""

    check: str
    cause: str
    message: str  # it names lines and columns, and never quotes a value
    file: str
    lines: tuple[str, ...] = ()  # the origins of the rows that it is about; none where it is about the whole file


@dataclass(frozen=True)
class Hold:
    """A flaw as the audit reports it, once its partitions are known."""

    check: str
    cause: str
    message: str
    keys: frozenset[PartitionKey]


@dataclass(frozen=True)
class SourceNotes:
    """The facts about a source that its audit, or the reading of a later source, needs."""

    holds: tuple[Hold, ...] = ()
    left_out: frozenset[str] = frozenset()  # the keys that some JSON record lacks, in lower case
    nulled: frozenset[str] = frozenset()  # the keys that some JSON record gives as null, in lower case
    texts: frozenset[str] = frozenset()  # the columns whose text is kept under AS_SENT

    def to_json(self) -> dict[str, Any]:
        holds = [{**vars(hold), "keys": sorted(key.to_json() for key in hold.keys)} for hold in self.holds]
        names = {name: sorted(getattr(self, name)) for name in ("left_out", "nulled", "texts")}
        return {name: value for name, value in {"holds": holds, **names}.items() if value}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        holds = (
            Hold(**{**h, "keys": frozenset(map(PartitionKey.from_json, h["keys"]))}) for h in stored.get("holds", ())
        )
        return cls(tuple(holds), **{name: frozenset(names) for name, names in stored.items() if name != "holds"})
