"""A contract and its suite while they are built. Only checks that `wap validate` accepts get in."""

import io
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from ruamel.yaml import YAML

from wap.core.contract.documents import parse_document
from wap.core.contract.model import Contract, Rule
from wap.core.contract.project import CONTRACTS, SUITE_FOLDERS, ResolvedContract
from wap.core.contract.suite import Expectation, Suite
from wap.core.printable import printable
from wap.core.sql.text import quote_all
from wap.core.sql.types import type_name
from wap.features.onboarding.odcs.fields import Note, Part, Uncarried, report_lines

_ORDER = ("location", "partition_by", "columns", "key", "suites", "rules", "references", "sensitive")
_LINE_CHARACTERS = 2**30  # a folded line of SQL is hard to read and to edit
Vet = Callable[[ResolvedContract], str | None]  # returns what is wrong with a contract's only check


@dataclass(frozen=True)
class Property:
    """A column, or a field inside one."""

    part: Part
    names: tuple[str, ...]
    stated_type: pa.DataType | None
    max_length: int | None = None
    fields: tuple["Property", ...] = ()

    @property
    def sql(self) -> str:
        return ".".join(quote_all(self.names))

    @property
    def column(self) -> str:
        """The name by which an expectation refers to it."""
        if self.names[1:] and any("." in name or "`" in name for name in self.names):
            raise Uncarried("an expectation cannot name a nested field with a dot or a backtick in its path")
        return ".".join(self.names)

    @property
    def type(self) -> pa.DataType:
        if self.stated_type is None:
            raise Uncarried("the column's type is not known")
        return self.stated_type

    def require(self, accepts: Callable[[pa.DataType], bool], kind: str) -> None:
        if not accepts(self.type):
            raise Uncarried(f"it needs {kind}, and the column's type is {type_name(self.type)}")

    def with_fields(self) -> Iterator["Property"]:
        yield self
        for inner in self.fields:
            yield from inner.with_fields()


@dataclass(eq=False)
class Draft:
    part: Part
    table: str
    columns: tuple[Property, ...]
    vet: Vet
    contract: dict[str, Any] = field(default_factory=dict)
    expectations: list[dict[str, Any]] = field(default_factory=list)
    shifts: list[Note] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [self.table, *(str(self.part.get(key)) for key in ("name", "physicalName") if key in self.part)]

    @property
    def properties(self) -> list[Property]:
        return [inner for column in self.columns for inner in column.with_fields()]

    @property
    def types(self) -> dict[str, str]:
        return {column.names[0]: type_name(column.type) for column in self.columns if column.stated_type is not None}

    def column(self, name: Any, by: tuple[str, ...] = ("name", "physicalName")) -> Property:
        for key in by:
            for column in self.columns:
                if name is not None and column.part.get(key) == name:
                    return column
        raise Uncarried(f"{self.table} has no top-level property {name}")

    def shift(self, part: Part, how: str) -> None:
        """Notes how a field's meaning has changed in being carried over."""
        self.shifts.append(Note(part.path, how))

    def per_partition(self, part: Part) -> None:
        """Notes that a check is judged within each partition, if the table has any."""
        if columns := self.contract.get("partition_by"):
            self.shift(part, f"it is judged within each partition ({', '.join(columns)}), not over the whole table")

    def expect(self, part: Part, type_: str, kwargs: dict[str, Any], *, warn: bool = False) -> None:
        """Adds an expectation to the suite, or raises Uncarried if wap would refuse it."""
        severity = "warning" if warn else "critical"
        try:
            kwargs = json.loads(json.dumps(kwargs, default=str, allow_nan=False))
        except (TypeError, ValueError):
            raise Uncarried("its arguments cannot be written as JSON") from None
        self._vet(self._bare, Suite(self.table, (Expectation(type_, kwargs, severity, "check"),), {}))
        saved = {"type": type_, "kwargs": kwargs, "meta": {"odcs": part.path}, "severity": severity}
        if not any({**other, "meta": saved["meta"]} == saved for other in self.expectations):
            self.expectations.append(saved)

    def rule(self, name: str, check: str, *, mostly: float = 1, warn: bool = False) -> None:
        """Adds a rule to the contract under a free name, or raises Uncarried if wap would refuse it."""
        stated = {"check": check, **({"mostly": mostly} if mostly < 1 else {}), **({"on_fail": "warn"} if warn else {})}
        self._vet(self._bare.model_copy(update={"rules": {"check": Rule.model_validate(stated)}}))
        rules, free, copies = self.contract.setdefault("rules", {}), name, 1
        while free in rules:
            free = f"{name}_{(copies := copies + 1)}"
        rules[free] = stated if len(stated) > 1 else check

    @cached_property
    def _bare(self) -> Contract:
        return Contract.model_validate({"columns": self.types})

    def _vet(self, contract: Contract, *suites: Suite) -> None:
        if problem := self.vet(ResolvedContract(self.table, contract, suites, "")):
            raise Uncarried(problem)


def draft_files(draft: Draft, source: str, not_carried: list[Note]) -> dict[Path, str]:
    """Returns the text of the draft's contract and, if it has expectations, of its suite."""
    stated = {**draft.contract, "columns": draft.types, "suites": [draft.table] if draft.expectations else []}
    yaml, body = YAML(pure=True), io.StringIO()
    yaml.width = _LINE_CHARACTERS
    yaml.indent(sequence=4, offset=2)
    yaml.dump({key: stated[key] for key in _ORDER if stated.get(key)}, body)
    lines = [f"Imported from {source}.", *report_lines(not_carried, draft.shifts)]
    # A line break in a name or a value must not end its comment.
    comments = "".join(f"# {printable(line)}".rstrip() + "\n" for line in lines)
    path, text = CONTRACTS / f"{draft.table}.yml", f"{comments}\n{body.getvalue()}"
    parse_document(Contract, text, path)  # so that a contract that cannot be read is never written
    files = {path: text}
    if draft.expectations:
        suite = {"name": draft.table, "expectations": draft.expectations}
        files[SUITE_FOLDERS[0] / f"{draft.table}.json"] = json.dumps(suite, indent=2) + "\n"
    return files
