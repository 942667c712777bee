"""The ledger's connection, its transactions and its migrations."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from wap.adapters.ledger.connections import ledger_failure, transaction
from wap.adapters.ledger.schema import REVISION, events, identity, metadata, tables
from wap.core.contract.project import Layout
from wap.core.errors import ServiceError, UsageError

_SQLITE_PATIENCE_SECONDS = 120  # a backfill's verdicts can take a while to store
_LIBPQ_OPTIONS = {
    "connect_timeout": "10",
    # A call's connection is idle during an audit. Probes keep a firewall from dropping it, and notice if one has.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "tcp_user_timeout": "60000",
}
_T = TypeVar("_T")
_VALUES_PER_QUERY = 500  # well under any database's limit on bound values
_MIGRATION_LOCK = 0x776170  # PostgreSQL's advisory locks are named by a number
_DRIVER_OPTIONS: dict[str, dict[str, Any]] = {
    "pysqlite": {"timeout": _SQLITE_PATIENCE_SECONDS, "isolation_level": None},
    "psycopg": {"prepare_threshold": None},  # the names of prepared statements clash behind a pooler such as PgBouncer
}
_TABLES = sa.select(tables.c.table_name).where(tables.c.table_name.in_(sa.bindparam("names", expanding=True)))
_TABLES_HELD = _TABLES.order_by(tables.c.table_name).with_for_update()


def ledger_url(layout: Layout) -> sa.URL:
    stated, warehouse = layout.ledger_url, layout.warehouse
    if not isinstance(warehouse, Path) and (stated is None or stated.startswith("sqlite")):
        raise UsageError(
            f"The warehouse is on remote storage ({warehouse}), where machines that do not share a SQLite ledger would "
            "overwrite each other's work. Set ledger in conf/wap.yml to a postgresql:// URL."
        )
    if stated is None:
        return sa.URL.create("sqlite", database=str(warehouse / "_wap" / "ledger.db"))
    try:
        url = sa.make_url(stated)
    except (ArgumentError, ValueError):
        raise UsageError("ledger in conf/wap.yml is not a URL. Write it as sqlite:///PATH or postgresql://…") from None
    if url.password and "@" in f"{url.host}{url.database}{list(url.query)}":  # the rest of it would show in errors
        raise UsageError("The ledger's password has an @, which a URL cannot hold. Write it as %40.")
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")  # the one that the postgres extra installs
    if url.get_backend_name() == "postgresql":
        return url.update_query_dict(_LIBPQ_OPTIONS | dict(url.query))
    if url.get_backend_name() != "sqlite":
        raise UsageError(
            f"A ledger cannot be kept in {url.get_backend_name()}. "
            "Set ledger in conf/wap.yml to a sqlite:/// or postgresql:// URL."
        )
    if url.database in (None, "", ":memory:"):
        raise UsageError("ledger in conf/wap.yml names no file, so it would forget every signal. Give it a path.")
    return url.set(database=str(layout.root / str(url.database)))


def is_created(url: sa.URL) -> bool:
    return url.get_backend_name() != "sqlite" or Path(str(url.database)).exists()


@lru_cache(maxsize=16)
def engine_for(url: sa.URL) -> sa.Engine:
    """Returns the URL's engine. It holds no connection, so threads and forks can share it and its compiled SQL."""
    # At a higher level, a writer that has waited for a lock would decide on what it saw before. psycopg names the
    # level in each BEGIN, so it needs no session.
    isolation = {} if url.get_backend_name() == "sqlite" else {"isolation_level": "READ COMMITTED"}
    return sa.create_engine(
        url,
        connect_args=_DRIVER_OPTIONS.get(url.get_driver_name(), {}),
        poolclass=sa.NullPool,
        hide_parameters=True,
        json_serializer=partial(json.dumps, separators=(",", ":")),
        **isolation,
    )


class Database:
    def __init__(self, url: sa.URL) -> None:
        self._sqlite = url.get_backend_name() == "sqlite"
        self._name = url.database if self._sqlite else f"{url.host or 'localhost'}/{url.database}"
        if self._sqlite:
            Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
        try:
            self._engine = engine_for(url)
        except (ImportError, ArgumentError):
            raise UsageError(
                f"The ledger's {url.drivername} has no driver here. For PostgreSQL, install wap's postgres extra."
            ) from None
        # What is slow to read again, and is checked against the ledger at each use.
        self.cached: dict[object, Any] = {}
        self._migrate()
        with self.reading() as connection:
            self.ledger_id: str = connection.execute(sa.select(identity.c.id)).scalar_one()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with transaction(self._engine) as connection:
                yield connection
        except DBAPIError as error:
            raise ledger_failure(str(self._name), error) from error

    @contextmanager
    def _exclusive(self) -> Iterator[sa.Connection]:
        with self.reading() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def writing(self, *names: str) -> Iterator[sa.Connection]:
        """Runs a transaction that locks the tables' rows, so that those on one table run one after another."""
        named = {"names": names}
        with self._exclusive() as connection:
            # Before any row is held, so that two first writers of a group cannot wait for each other.
            if set(names) - set(connection.scalars(_TABLES, named)):
                self._lock_everything(connection)
                for name in set(names) - set(connection.scalars(_TABLES, named)):
                    connection.execute(sa.insert(tables).values(table_name=name, writes=0))
            connection.execute(_TABLES_HELD, named).close()
            yield connection

    def compact(self, changed: Iterable[sa.Table]) -> None:
        """Rewrites the files of these tables, or SQLite's one file, so that no unused space keeps an old record."""
        try:
            with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                if not self._sqlite:
                    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(table.name for table in changed)}")
                    return
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise ServiceError(
                        f"A reader keeps the ledger at {self._name} from emptying its log. Repeat the call."
                    )
        except DBAPIError as error:
            raise ledger_failure(str(self._name), error) from error

    def _lock_everything(self, connection: sa.Connection) -> None:
        if connection.dialect.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def _migrate(self) -> None:
        with self.reading() as connection:
            versioned = sa.inspect(connection).has_table("alembic_version")
            revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) if versioned else None
        if revision == REVISION:
            return
        if revision is not None and not (len(revision) == len(REVISION) and revision < REVISION):
            raise UsageError(
                f"The ledger at {self._name} has the schema {revision}, which this wap does not know. "
                "Upgrade wap, or give the ledger a database of its own."
            )
        if revision is None and self._create():
            return
        from alembic import command, config

        settings = config.Config()
        settings.set_main_option("script_location", "wap.adapters.ledger:migrations")
        with self._exclusive() as connection:
            self._lock_everything(connection)
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")

    def _create(self) -> bool:
        """Creates today's tables, in a tenth of the time that migrations take. Returns False if some are there."""
        stamp = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))
        with self._exclusive() as connection:
            self._lock_everything(connection)
            if {stamp.name, *metadata.tables} & set(sa.inspect(connection).get_table_names()):
                return False
            metadata.create_all(connection, checkfirst=False)
            stamp.create(connection)
            connection.execute(sa.insert(stamp).values(version_num=REVISION))
            connection.execute(sa.insert(identity).values(id=uuid.uuid4().hex))
        return True


def chunks(values: Iterable[_T]) -> list[list[_T]]:
    """Splits values into lists that one query can bind."""
    listed = list(values)
    return [listed[start : start + _VALUES_PER_QUERY] for start in range(0, len(listed), _VALUES_PER_QUERY)]


def among(column: sa.ColumnElement[Any], values: Iterable[object] | None) -> Iterable[sa.ColumnElement[bool]]:
    """Returns conditions, one for each query, that together choose these values. None chooses all rows."""
    return [sa.true()] if values is None else map(column.in_, chunks(values))


class Records:
    """The base of the classes that each store one kind of a table's records."""

    def __init__(self, database: Database, table: str) -> None:
        self._database, self._table = database, table

    def _select(self, query: sa.Executable, **parameters: object) -> list[Any]:
        """Returns the rows. A frequent query is built once and given `parameters`, as building costs the most."""
        with self._database.reading() as connection:
            return list(connection.execute(query, parameters))

    def _scalar(self, query: sa.Select[Any]) -> Any:
        with self._database.reading() as connection:
            return connection.scalar(query)

    def _ours(self, table: sa.Table) -> sa.ColumnElement[bool]:
        """Returns the condition that chooses this table's rows of a ledger table."""
        return table.c.table_name == self._table

    def _rows(self, connection: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]) -> list[sa.Row[Any]]:
        return list(connection.execute(table.select().where(self._ours(table), *where)))

    def _last_details(self, kind: str) -> sa.Select[Any]:
        """Returns the query for the details of the table's last event of this kind."""
        own = sa.select(events.c.details).where(self._ours(events), events.c.kind == kind)
        return own.order_by(events.c.id.desc()).limit(1)

    def _event(self, connection: sa.Connection, kind: str, *details: dict[str, Any]) -> None:
        """Appends one event for each of `details`."""
        if details:
            now = datetime.now(UTC)
            rows = [{"table_name": self._table, "kind": kind, "at": now, "details": fields} for fields in details]
            connection.execute(sa.insert(events), rows)
