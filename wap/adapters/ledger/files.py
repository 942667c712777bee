"""What was found when a table's data files were last verified."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.schema import batches, files
from wap.adapters.ledger.signals import Signals
from wap.core.model.batch import digest
from wap.core.model.publication import Signal


@dataclass(frozen=True)
class FileState:
    checksum: str | None  # that it should have. None where it was damaged before it was first read
    fingerprint: str | None  # None where it is gone
    damaged_at: datetime | None = None  # when it was found to be changed or gone


class Files(Records):
    """The states of data files, each under a digest of its path, which can be long and can hold partition values."""

    def states(self, paths: Iterable[str]) -> dict[str, FileState]:
        """Returns the states of those files that have been verified before."""
        named = {_id(path): path for path in paths}
        own = sa.select(files.c.id, files.c.checksum, files.c.fingerprint, files.c.damaged_at).where(self._ours(files))
        with self._database.reading() as connection:
            rows = [row for some in among(files.c.id, named) for row in connection.execute(own.where(some))]
        return {named[id_]: FileState(*state) for id_, *state in rows}

    def any_damaged(self, *, only_changed: bool = False) -> bool:
        """Tells whether a file is known to be changed or, unless `only_changed`, gone."""
        query = sa.select(files.c.id).where(self._ours(files), files.c.damaged_at.is_not(None)).limit(1)
        return bool(self._select(query.where(files.c.fingerprint.is_not(None)) if only_changed else query))

    def record(self, states: Mapping[str, FileState], unfounded: Mapping[Signal, str]) -> None:
        """Stores the states, and withdraws the signals in `unfounded`, which has the reason for each."""
        rows = [{"table_name": self._table, "id": _id(path), **vars(state)} for path, state in states.items()]
        with self._database.writing(self._table) as connection:
            self._delete(connection, [_id(path) for path in states])
            if rows:
                connection.execute(sa.insert(files), rows)
            signals = Signals(self._database, self._table)
            withdrawn = {each.key: why for each, why in unfounded.items() if signals.withdraw(connection, [each], why)}
            if withdrawn:
                first, reason = next(iter(withdrawn.items()))
                details = {"partitions": len(withdrawn), "first": dict(first.parts), "damage": reason}
                self._event(connection, "changed_outside", details)

    def keep_only(self, paths: Iterable[str]) -> None:
        """Forgets the files that have left the table."""
        known = {id_ for (id_,) in self._select(sa.select(files.c.id).where(self._ours(files)))}
        if gone := known - set(map(_id, paths)):
            with self._database.writing(self._table) as connection:
                self._delete(connection, gone)

    def move_batch(self, id_: str, old_folder: str, new_folder: str) -> bool:
        """Points a batch at a new copy of its files. Returns False where another call has moved or expired it."""
        own = (self._ours(batches), batches.c.id == id_, batches.c.folder == old_folder)
        with self._database.writing(self._table) as connection:
            live = batches.update().where(*own, batches.c.expired_at.is_(None))
            return bool(connection.execute(live.values(folder=new_folder)).rowcount)

    def _delete(self, connection: sa.Connection, ids: Collection[str]) -> None:
        for some in among(files.c.id, ids):
            connection.execute(files.delete().where(self._ours(files), some))


def _id(path: str) -> str:
    return digest(path)[:32]
