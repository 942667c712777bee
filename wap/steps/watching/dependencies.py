"""Which tables are made from which: as declared, by their references, and as jobs were seen to read them."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from wap.batch.partition import PartitionKey
from wap.errors import UsageError, did_you_mean
from wap.profile.timeline import key_at, place
from wap.steps.workspace import Workspace

_NOON = datetime(2024, 1, 1, 12)


class Dependencies:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._tables = workspace, workspace.layout.table_names()

    @cached_property
    def _seen(self) -> dict[str, set[str]]:
        return self._workspace.ledger.inputs.of_all() if self._workspace.has_ledger else {}

    def feeding(self, table: str) -> list[str]:
        """Those that its rows are made from."""
        with suppress(UsageError):  # a broken contract is reported when its own table is used
            return self._known([*self._workspace.other(table).contract.upstream, *self._seen.get(table, ())], table)
        return []

    def parents(self, table: str) -> list[str]:
        """Those too that it only refers to."""
        with suppress(UsageError):
            referred = (each.table for each in self._workspace.other(table).contract.references.values())
            return self._known([*self.feeding(table), *referred], table)
        return []

    def upstream(self, table: str) -> list[str]:
        """The nearest first."""
        found = [table]
        for each in found:
            found += [parent for parent in self.parents(each) if parent not in found]
        return found[1:]

    def downstream(self, table: str) -> list[str]:
        parents, found = {name: self.parents(name) for name in self._tables}, [table]
        for each in found:
            found += [name for name in self._tables if each in parents[name] and name not in found]
        return found[1:]

    def consumers(self, tables: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for table in tables for name in self._workspace.other(table).contract.consumers))

    def require_known(self, names: Iterable[str], stated_in: str) -> None:
        for name in (name for name in names if name not in self._tables):
            advice = did_you_mean(name, self._tables) or " Name the project's tables only."
            raise UsageError(f"{stated_in} names {name}, which has no contract.{advice}")

    def _known(self, names: Iterable[str], table: str) -> list[str]:
        return sorted({name for name in names if name in self._tables} - {table})


def corresponds(own: PartitionKey, other: PartitionKey) -> bool | None:
    """Whether two tables' partitions are of the same time and place. None where their keys do not tell."""
    mine, theirs = place(own), place(other)
    values = dict(theirs.series.parts)
    shared = [values[name] == text for name, text in mine.series.parts if name in values]
    if not all(shared):
        return False
    if mine.moment is None or theirs.moment is None:
        return True if shared else None
    # A day is made from its hours, and an hour from its day.
    spells_hours = [place(key_at(key, _NOON)).moment == _NOON for key in (own, other)]
    return mine.moment == theirs.moment if all(spells_hours) else mine.moment.date() == theirs.moment.date()
