"""What the views share: the project, its contracts, and what is known to be wrong with each table."""

import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wap.api import Project
from wap.core.contract.model import Contract
from wap.core.errors import WapError
from wap.gate.context import TableContext

_Stamp = list[tuple[str, int, int]]


@dataclass(frozen=True)
class Entry:
    name: str
    contract: Contract | None  # None where it is broken
    errors: tuple[str, ...]
    risk: str | None = None  # why its next deadline is likely to be missed


class Site:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.problems: dict[str, tuple[str, ...]] = {}  # by table, as the last poll found them
        self.risks: dict[str, str | None] = {}  # likewise
        self._contracts: dict[str, tuple[_Stamp, Contract | str]] = {}

    def entries(self) -> dict[str, Entry]:
        """Returns each table's entry. A contract is read again only after its file has changed, as YAML is slow."""
        found = {}
        for name, stamp in self._stamps().items():
            if name not in self._contracts or self._contracts[name][0] != stamp:
                self._contracts[name] = stamp, self._read(name)
                self.problems.pop(name, None)
            read = self._contracts[name][1]
            if isinstance(read, str):
                found[name] = Entry(name, None, (read,))
            else:
                found[name] = Entry(name, read, self.problems.get(name, ()), self.risks.get(name))
        return found

    def context(self, entry: Entry) -> TableContext:
        ctx = self.project.context(entry.name)
        if entry.contract:
            vars(ctx)["contract"] = entry.contract
        return ctx

    def among_others(self, ctx: TableContext) -> TableContext:
        """Gives the context the other tables' cached contracts, for a view that follows dependencies."""
        for name, (_, read) in list(self._contracts.items()):
            if isinstance(read, Contract):
                vars(ctx.other(name)).setdefault("contract", read)
        return ctx

    def _read(self, name: str) -> Contract | str:
        try:
            return self.project.context(name).contract
        except Exception as error:
            return safe_message(error)

    def _stamps(self) -> dict[str, _Stamp]:
        shared = _stamp(self.project.shared_files())
        return {name: _stamp(paths) + shared for name, paths in sorted(self.project.contract_files().items())}


def _stamp(paths: list[Path]) -> _Stamp:
    stamp = []
    for path in paths:
        with suppress(OSError):  # reading it then tells what is wrong
            status = path.stat()
            stamp.append((str(path), status.st_mtime_ns, status.st_size))
    return stamp


def safe_message(error: Exception) -> str:
    """Describes an error. Only wap's own are quoted, as others may hold a secret or a sensitive value."""
    if isinstance(error, WapError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__, -1)
    where = "".join(f" in {Path(frame.filename).name}, line {frame.lineno}" for frame in frames)
    return f"wap failed: {type(error).__name__}{where}. Load the page again, and report it if it stays."
