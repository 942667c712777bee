"""The result of `clean`, and how it is printed."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wap.core.model.words import counted
from wap.core.printable import printable
from wap.features.cleaning.errors import ErrorProfile, Kind
from wap.recipe import Recipe

_NAMED_COLUMNS = 6


@dataclass(frozen=True)
class Cleaning:
    table: str
    recipe: Recipe
    errors: ErrorProfile  # of the rows that were searched on
    rows: int  # in the source
    out: Path | None = None
    written: int = 0  # rows
    uncast: int = 0  # values among them that still do not cast
    saved: Path | None = None
    stands: bool = False  # the contract names the saved recipe

    def to_json(self) -> list[dict[str, Any]]:
        return self.recipe.to_json()

    def __str__(self) -> str:
        return "\n".join(map(printable, [*self._errors(), "", *self._steps(), "", *self._files()]))

    def _errors(self) -> Iterator[str]:
        looked = len(self.errors.sample)
        rows = f"a sample of {looked:,} of " * (looked < self.rows) + counted(self.rows, "row")
        found: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for each in self.errors.counts():
            found[each["kind"].replace("_", " ") + " (suspected)" * (not each["sure"])].append(each)
        yield f"Errors in {rows}:" if found else f"No errors in {rows}."
        for kind, counts in found.items():
            named = [f"{each['column']} {each['count']:,}" for each in counts if each["column"]]
            more = [f"and {len(named) - _NAMED_COLUMNS} more"] * (len(named) > _NAMED_COLUMNS)
            total = sum(each["count"] for each in counts)
            yield f"  {kind:<30}{total:>8,}  {', '.join([*named[:_NAMED_COLUMNS], *more])}".rstrip()
        if f"{Kind.RIVAL} (suspected)" in found:
            yield "The sources disagree. To show which are right, label some rows and pass them with --labels."

    def _steps(self) -> Iterator[str]:
        yield "Recipe:" if self.recipe else "No step would raise the quality, so the recipe is empty."
        for number, step in enumerate(self.recipe, 1):
            yield f"{number:>3}. {step}" + (f" ({counted(step.changes.rows, 'row')})" if step.changes else "")
            yield f"     {json.dumps({k: v for k, v in step.to_json().items() if k not in ('changes', 'why')})[:200]}"
            yield f"     {step.why}"

    def _files(self) -> Iterator[str]:
        if self.out:
            left = f" {counted(self.uncast, 'value')} still did not cast, written as sent." * bool(self.uncast)
            yield f"Wrote {counted(self.written, 'row')} to {self.out}.{left}"
        if self.saved:
            how = f" To run it on every batch, add to the contract:  recipe: {self.table}"
            yield f"Saved {self.saved}.{how * (not self.stands)}"
        else:
            yield "Nothing was published or stored." + " Add --save to keep the recipe." * bool(self.recipe)
