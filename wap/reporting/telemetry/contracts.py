"""Reads what the metrics need from the project's files. They are parsed again only after one has changed."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from wap.core.contract.project import CONTRACTS, SUITE_FOLDERS
from wap.core.errors import UsageError
from wap.gate.context import TableContext
from wap.reporting.receivers import receivers_of


class Project(Hashable, Protocol):
    """What the metrics need of a project."""

    @property
    def root(self) -> Path: ...

    def table_names(self) -> list[str]: ...

    def shared_files(self) -> list[Path]: ...

    def context(self, table: str) -> TableContext: ...


@dataclass(frozen=True)
class TableConfig:
    broken: bool
    owner: str | None = None
    receivers: Mapping[str, Collection[str]] = field(default_factory=dict)  # with the kinds of event that each follows


def table_configs(project: Project) -> Mapping[str, TableConfig]:
    return _read(project, _stamps(project))


@lru_cache(maxsize=1)
def _read(project: Project, _: object) -> Mapping[str, TableConfig]:
    return {name: _config(project.context(name)) for name in project.table_names()}


def _config(ctx: TableContext) -> TableConfig:
    broken = True
    with suppress(UsageError):
        broken = not ctx.resolved
    try:  # with a broken suite, it still has an owner and receivers
        return TableConfig(broken, ctx.contract.owner, {each.name: each.kinds for each in receivers_of(ctx.layout)})
    except UsageError:
        return TableConfig(broken=True)


def _stamps(project: Project) -> frozenset[tuple[object, ...]]:
    stamps = set()
    own = (path for folder in (CONTRACTS, *SUITE_FOLDERS) for path in (project.root / folder).rglob("*"))
    for path in (*own, *project.shared_files()):
        with suppress(OSError):
            found = path.stat()
            stamps.add((path, found.st_ino, found.st_size, found.st_ctime_ns))
    return frozenset(stamps)
