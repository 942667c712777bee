"""The files that each batch was made from."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from wap.adapters.ledger.database import Records, among
from wap.adapters.ledger.schema import parts
from wap.core.model.batch import Part


class Parts(Records):
    """The parts of batches, keyed by a batch's identity so that its repairs and retries have them too."""

    def add(self, connection: sa.Connection, identity: str, sent: Collection[Part]) -> None:
        if sent and (new := set(sent) - set(self._read(connection, identity))):
            rows = [{"table_name": self._table, "identity": identity, **part._asdict()} for part in sorted(new)]
            connection.execute(sa.insert(parts), rows)

    def of(self, identity: str) -> list[Part]:
        with self._database.reading() as connection:
            return self._read(connection, identity)

    def sharing(self, names: Collection[str], digests: Collection[str]) -> dict[str, set[Part]]:
        """Returns, by identity, all the parts of each batch that has a part with one of these names or digests."""
        found: dict[str, set[Part]] = defaultdict(set)
        own, other = parts.c, parts.alias().c
        for some in (*among(other.name, names), *among(other.digest, digests)):
            identities = sa.select(other.identity).where(other.table_name == self._table, some)
            for row in self._select(parts.select().where(own.table_name == self._table, own.identity.in_(identities))):
                found[row.identity].add(Part(row.name, row.digest))
        return dict(found)

    def names_under(self, folders: Collection[str]) -> set[str]:
        """Returns the name of every file that a batch has had from these folders."""
        own = sa.select(parts.c.name).where(self._ours(parts))
        inside = (own.where(parts.c.name.startswith(f"{folder}/", autoescape=True)) for folder in folders)
        return {name for query in inside for (name,) in self._select(query)}

    def _read(self, connection: sa.Connection, identity: str) -> list[Part]:
        return [Part(row.name, row.digest) for row in self._rows(connection, parts, parts.c.identity == identity)]
