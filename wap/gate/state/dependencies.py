"""Which tables are made from which: as declared, by their references, and as jobs were seen to read them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

from wap.core.errors import UsageError, did_you_mean
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import period, place
from wap.gate.context import TableContext


class Dependencies:
    """The graph of a project's tables. With `ever`, an input counts however long ago a job last read it."""

    def __init__(self, ctx: TableContext, *, ever: bool = False) -> None:
        self._ctx, self._ever = ctx, ever

    @cached_property
    def _tables(self) -> list[str]:
        return self._ctx.layout.table_names()

    @cached_property
    def _seen(self) -> dict[str, set[str]]:
        return self._ctx.ledger.inputs.of_all(ever=self._ever) if self._ctx.has_ledger else {}

    def feeding(self, table: str) -> list[str]:
        """Returns the tables that a table's rows are directly made from."""
        with suppress(UsageError):  # a broken contract is reported when its own table is used
            return self._known([*self._ctx.other(table).contract.upstream, *self._seen.get(table, ())], table)
        return []

    def parents(self, table: str) -> list[str]:
        """Returns the tables that a table is directly made from, or refers to."""
        with suppress(UsageError):
            referred = self._ctx.other(table).contract.tables_named
            return self._known([*self.feeding(table), *referred], table)
        return []

    def upstream(self, table: str) -> list[str]:
        """Returns a table's parents at any remove, the nearest first."""
        return _reached(table, self.parents)

    def sources(self, table: str) -> list[str]:
        """Returns the tables that its rows are made from, at any remove."""
        return _reached(table, self.feeding)

    def made_from(self, table: str) -> list[str]:
        """Returns the tables whose rows are made from its rows, at any remove."""
        return self._below(table, self.feeding)

    def downstream(self, table: str) -> list[str]:
        return self._below(table, self.parents)

    def _below(self, table: str, above: Callable[[str], list[str]]) -> list[str]:
        parents = {name: above(name) for name in self._tables}
        return _reached(table, lambda each: [name for name in self._tables if each in parents[name]])

    def consumers(self, tables: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for table in tables for name in self._ctx.other(table).contract.consumers))

    def require_known(self, names: Iterable[str], stated_in: object) -> None:
        for name in (name for name in names if name not in self._tables):
            advice = did_you_mean(name, self._tables) or " Name the project's tables only."
            raise UsageError(f"{stated_in} names {name}, which has no contract.{advice}")

    def _known(self, names: Iterable[str], table: str) -> list[str]:
        return sorted({name for name in names if name in self._tables} - {table})


def _reached(table: str, step: Callable[[str], list[str]]) -> list[str]:
    found = [table]
    for each in found:
        found += [name for name in step(each) if name not in found]
    return found[1:]


def corresponds(own: PartitionKey, other: PartitionKey) -> bool | None:
    """Tells whether two tables' partitions are of the same time and place. Returns None if their keys do not say."""
    mine, theirs = place(own), place(other)
    values = dict(theirs.series.parts)
    shared = [values[name] == text for name, text in mine.series.parts if name in values]
    if not all(shared):
        return False
    first, second = period(own), period(other)
    if first is None or second is None:
        return True if shared else None
    return first[0] < second[1] and second[0] < first[1]  # a day is made from its hours, and a month from its days
