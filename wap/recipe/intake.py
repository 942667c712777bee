"""The steps that a table's sources go through: the contract's recipe, and the adaptations approved since."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import Differ
from itertools import takewhile
from typing import Any, Self

import pyarrow as pa

from wap.core.model.batch import digest
from wap.core.sql.types import find_field, parse_type
from wap.recipe.model import Recipe
from wap.recipe.operation import Operation
from wap.recipe.shape import Add, Cast, Rename


@dataclass(frozen=True)
class Adaptation:
    """An approved change to a table's intake, which is not in its recipe file."""

    mapping: Recipe = field(default_factory=Recipe)
    dates: tuple[str, ...] = ()
    cleaning: Recipe | None = None
    instead_of: str | None = None  # the id of the steps that `cleaning` replaces, until the file has others

    def __bool__(self) -> bool:
        return bool(self.mapping or self.dates or self.cleaning is not None)

    def to_json(self) -> dict[str, Any]:
        cleaning = {} if self.cleaning is None else {"cleaning": self.cleaning.to_json(), "instead_of": self.instead_of}
        return {"mapping": self.mapping.to_json(), "dates": list(self.dates), **cleaning}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        cleaning = Recipe.from_json(stored["cleaning"]) if "cleaning" in stored else None
        return cls(Recipe.from_json(stored["mapping"]), tuple(stored["dates"]), cleaning, stored.get("instead_of"))


@dataclass(frozen=True)
class Intake:
    mapping: tuple[Operation, ...] = ()  # onto the table's columns. Each applies only to a batch that needs it
    dates: tuple[str, ...] = ()  # patterns, beside the contract's
    cleaning: Recipe = field(default_factory=Recipe)

    @classmethod
    def of(cls, stated: Recipe) -> Self:
        mapping = tuple(takewhile(lambda each: isinstance(each, Rename | Add), stated))
        return cls(mapping, (), Recipe(stated.operations[len(mapping) :]))

    def adapted(self, adaptation: Adaptation) -> Self:
        mapping = {each.id: each for each in (*self.mapping, *adaptation.mapping)}
        applies = adaptation.cleaning is not None and adaptation.instead_of == self.cleaning_id
        changed = replace(self, cleaning=adaptation.cleaning or Recipe()) if applies else self
        dates = tuple(dict.fromkeys((*self.dates, *adaptation.dates)))
        return replace(changed, mapping=tuple(mapping.values()), dates=dates)

    @property
    def id(self) -> str | None:
        """A digest of what the intake does, or None if it does nothing."""
        does = ([each.id for each in self.operations], self.dates)
        return digest(*does)[:12] if any(does) else None

    @property
    def cleaning_id(self) -> str:
        return digest([each.id for each in self.cleaning])[:12]

    @property
    def operations(self) -> tuple[Operation, ...]:
        return (*self.renames, *(each for each in self.mapping if not isinstance(each, Rename)), *self.cleaning)

    @property
    def renames(self) -> list[Rename]:
        return [each for each in self.mapping if isinstance(each, Rename)]

    @property
    def aliases(self) -> dict[str, str]:
        """The renames, which apply as a source is read, so that a column gets its type, format and place in a key."""
        return {each.column: each.to for each in self.renames}

    @property
    def rewrites(self) -> bool:
        return len(self.operations) > len(self.renames)

    def steps_for(self, schema: pa.Schema) -> Recipe:
        """Returns the steps that are left to run on rows that have been read."""
        return Recipe((*(each for each in self.mapping if _is_needed(each, schema)), *self.cleaning))

    def diff(self, earlier: "Intake") -> list[str]:
        return [line for line in Differ().compare(earlier._lines(), self._lines()) if line[0] in "+-"]

    def _lines(self) -> list[str]:
        return [*(f"read dates such as {pattern}" for pattern in self.dates), *map(str, self.operations)]


def _is_needed(operation: Operation, schema: pa.Schema) -> bool:
    sent = find_field(schema, operation.subject or "")
    if isinstance(operation, Cast):
        return sent is not None and sent.type != parse_type(operation.type)
    return isinstance(operation, Add) and sent is None
