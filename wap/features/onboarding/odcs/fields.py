"""Keeps account of a file's fields. A field is reported unless something took it, so none can be dropped."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

_DESCRIPTIVE = {
    *("id", "name", "version", "status", "tenant", "domain", "dataProduct", "contractCreatedTs", "description"),
    *("businessName", "tags", "examples", "authoritativeDefinitions", "dataGranularityDescription", "synonyms"),
    *("transformSourceObjects", "transformLogic", "transformDescription", "criticalDataElement", "encryptedName"),
    *("dimension", "method", "businessImpact", "environment", "team", "roles", "support", "price"),
}
_REASONS = {
    "customProperties": "its meaning is its author's own",
    "schedule": "wap checks each batch as it arrives",
    "scheduler": "wap checks each batch as it arrives",
    "slaDefaultElement": "wap does not check service levels",
}
_KINDS = {str: "text", bool: "true or false", int: "a whole number", list: "a list", dict: "keys and values"}
_VALUE_CHARACTERS = 240
Steps = tuple[Any, ...]


class Uncarried(Exception):
    """The reason why a field cannot be carried over."""


@dataclass(frozen=True)
class Note:
    path: str
    reason: str
    value: str | None = None
    descriptive: str | None = None  # the key, for a field that only describes


@dataclass
class _Account:
    taken: set[Steps] = field(default_factory=set)
    declined: dict[Steps, tuple[str, bool]] = field(default_factory=dict)  # the reason, and whether to quote the value
    opened: set[Steps] = field(default_factory=set)


@dataclass(frozen=True, eq=False)
class Part:
    """A place in the file. Reading a field does not take it."""

    value: Any
    path: str = ""
    steps: Steps = ()
    account: _Account = field(default_factory=_Account)

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str, kind: type = object, default: Any = None) -> Any:
        value = self.value.get(key) if isinstance(self.value, dict) else None
        if value is not None and (not isinstance(value, kind) or (kind is int and isinstance(value, bool))):
            raise Uncarried(f"{key} must be {_KINDS[kind]}")
        return default if value is None else value

    def part(self, key: Any) -> "Part":
        if isinstance(self.value, list) and isinstance(key, int):
            value = self.value[key]
            name = value.get("name") if isinstance(value, dict) else None
            path = f"{self.path}[{name if isinstance(name, str) else key}]"
        else:
            value, path = self.get(key), f"{self.path}.{key}" if self.path else str(key)
        return Part(value, path, (*self.steps, key), self.account)

    def parts(self, key: str) -> list["Part"]:
        listed = self.part(key)
        return [listed.part(i) for i in range(len(listed.value))] if isinstance(listed.value, list) else []

    def physical_name(self) -> str:
        if not (name := self.get("physicalName", str) or self.get("name", str)):
            raise Uncarried("it has no name")
        if re.search("[\ud800-\udfff]", name):
            raise Uncarried("its name is not valid Unicode")
        self.take("name", "physicalName")
        return str(name)

    def take(self, *keys: str) -> None:
        """Marks these fields as carried over."""
        self._open()
        self.account.taken.update((*self.steps, key) for key in keys)

    def decline(self, reason: str, *, quoting: bool = True) -> None:
        """Marks this part as not carried over. Without `quoting`, the report leaves its value out."""
        self._open()
        self.account.declined[self.steps] = (reason, quoting)

    @contextmanager
    def carrying(self, *keys: str, quoting: bool = True) -> Iterator[None]:
        """Takes the keys if the block ends well. `Uncarried` declines them, or with no keys the whole part."""
        try:
            yield
        except Uncarried as error:
            for part in [self.part(key) for key in keys if key in self] if keys else [self]:
                part.decline(str(error), quoting=quoting)
        else:
            self.take(*keys)

    def _open(self) -> None:
        self.account.opened.update(self.steps[:length] for length in range(len(self.steps) + 1))


def leftovers(part: Part, without: Sequence[Part] = ()) -> list[Note]:
    """Returns a note for each field under `part` that was declined or never taken."""
    account, value = part.account, part.value
    if any(part.steps == other.steps for other in without) or value in (None, [], {}):
        return []
    if part.steps in account.declined:
        reason, quoting = account.declined[part.steps]
        return [Note(part.path, reason, _brief(value) if quoting else None)]
    if part.steps in account.taken:
        return []
    if part.steps in account.opened and isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value))
        return [note for key in keys for note in leftovers(part.part(key), without)]
    key = part.steps[-1]
    if key in _DESCRIPTIVE or (key in ("logicalType", "physicalType") and len(part.steps) == 3):  # of a table
        return [Note(part.path, "it only describes", descriptive=key)]
    private = part.steps[0] == "servers" or key == "customProperties"  # people keep passwords there
    return [Note(part.path, _REASONS.get(key, "wap has no counterpart"), None if private else _brief(value))]


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if key != "customProperties"}
    text = json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return text if len(text) <= _VALUE_CHARACTERS else text[: _VALUE_CHARACTERS - 3] + "..."


def report_lines(not_carried: Sequence[Note], shifts: Sequence[Note]) -> list[str]:
    described = defaultdict(list)
    for note in not_carried:
        described[note.descriptive].append(note)
    stated = described.pop(None, [])
    sections = {
        "Not carried over:": [f"{n.path}{f' = {n.value}' if n.value else ''}: {n.reason}" for n in stated],
        "Not carried over, as they only describe:": [
            ", ".join(f"{key} ({len(notes)})" if notes[1:] else str(key) for key, notes in described.items())
        ],
        "Carried over, with a shift in meaning:": [f"{note.path}: {note.reason}" for note in dict.fromkeys(shifts)],
    }
    return [line for title, lines in sections.items() if any(lines) for line in ("", title, *(f"  {x}" for x in lines))]
