import pytest
import sqlalchemy as sa
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.playground import D1, D2, D3, orders
from wap.adapters.ledger.database import Database, engine_for
from wap.adapters.ledger.schema import REVISION, metadata


def ledger_engine(play):
    return sa.create_engine(f"sqlite:///{play.root}/warehouse/_wap/ledger.db", poolclass=sa.NullPool)


def copy_as_of(revision, source, target):
    """Fills an empty database with what a wap of that schema would have stored."""
    settings, old = config.Config(), sa.MetaData()
    settings.set_main_option("script_location", "wap.adapters.ledger:migrations")
    with source.connect() as reading, target.begin() as writing:
        settings.attributes["connection"] = writing
        command.upgrade(settings, revision)
        old.reflect(writing, only=lambda name, _: name != "alembic_version")
        for table in old.tables.values():
            writing.execute(table.delete())
            for row in reading.execute(sa.Table(table.name, sa.MetaData(), autoload_with=reading).select()).mappings():
                writing.execute(table.insert(), {name: row[name] for name in table.c.keys()})  # noqa: SIM118
                if (serial := table.autoincrement_column) is not None and target.name == "postgresql":
                    counter = sa.func.pg_get_serial_sequence(table.name, serial.name)
                    writing.execute(sa.select(sa.func.setval(counter, row[serial.name])))


def test_a_new_ledger_has_the_schema_that_the_code_uses(embedded):
    embedded.table().signals()
    with ledger_engine(embedded).connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_a_ledger_from_a_newer_wap_is_left_alone(embedded):
    embedded.table().signals()
    with ledger_engine(embedded).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    result = embedded.wap("signals", "orders")
    assert result.status == 2
    assert "Upgrade wap" in result.err


def test_signals_can_be_read_with_plain_sql(embedded):
    batch = embedded.send(orders({D1: [1, 2]}))["batch"]
    query = "SELECT table_name, partition_key ->> 'day', batch, version, rows FROM signals"
    assert embedded.ledger(query) == [("orders", "2024-03-01", batch, 0, 2)]


def test_a_ledger_that_is_down_exits_3_without_showing_its_password(embedded):
    embedded.file("conf/wap.yml", f"ledger: postgresql+psycopg://wap:hunter2@/wap?host={embedded.root}")
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]})))
    assert result.status == 3
    assert "repeat the call" in result.err
    assert "hunter2" not in result.out + result.err


@pytest.mark.parametrize("revision", ["0001", "0002", "0003"])
@pytest.mark.parametrize(
    "database", ["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "pgbouncer"))]
)
def test_an_older_ledger_keeps_its_signals_and_its_one_offs_and_can_roll_back(
    embedded, inbox, request, database, revision
):
    embedded.contract(rules={"small": "id < 5"})
    embedded.send(orders({D1: [1, 2]}))
    batch = embedded.send(orders({D1: [3], D2: [9]}))["batch"]
    embedded.table().override(batch, partition={"day": D2}, by="on-call", reason="once", one_off=True)
    embedded.send(orders({D3: [9]}))
    embedded.ledger("DELETE FROM events WHERE kind LIKE 'alarm%'")  # an older wap left none
    signals = embedded.signals()
    url = f"sqlite:///{embedded.root}/old.db"
    if database != "sqlite":
        url = request.getfixturevalue(database).new_database().replace("postgresql:", "postgresql+psycopg:")
    old = engine_for(sa.make_url(url))
    copy_as_of(revision, ledger_engine(embedded), old)
    embedded.file("conf/wap.yml", f"ledger: {url}\nalerts: {{hook: {{webhook: '{inbox.url}/hook'}}}}")

    assert embedded.signals() == signals
    assert (embedded.wap("watch").json[0]["held"], len(inbox.at("/hook"))) == (1, 1)
    with old.connect() as connection:
        assert connection.exec_driver_sql("SELECT rows FROM verdicts WHERE excluded").all() == [(1,)]
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    embedded.table().rollback(partition={"day": D1})
    assert (embedded.ids(), embedded.mirrored()[str(D1)]["rows"]) == ({D1: [1, 2], D2: [9]}, 2)


def test_a_new_ledger_is_as_the_migrations_would_make_it(tmp_path):
    urls = [sa.make_url(f"sqlite:///{tmp_path / name}") for name in ("created", "migrated")]
    Database(urls[0])
    settings = config.Config()
    settings.set_main_option("script_location", "wap.adapters.ledger:migrations")
    with sa.create_engine(urls[1]).begin() as connection:
        settings.attributes["connection"] = connection
        command.upgrade(settings, "head")

    def described(url):
        with sa.create_engine(url).connect() as connection:
            inspector, listed = sa.inspect(connection), "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL"
            stated = dict(connection.exec_driver_sql(listed).all())
            return {
                name: (
                    {c["name"]: (str(c["type"]), c["nullable"], c["default"]) for c in inspector.get_columns(name)},
                    inspector.get_pk_constraint(name)["constrained_columns"],
                    sorted(each["column_names"] for each in inspector.get_unique_constraints(name)),
                    sorted(stated[each["name"]] for each in inspector.get_indexes(name)),
                    "AUTOINCREMENT" in stated[name],
                )
                for name in inspector.get_table_names()
            }

    assert described(urls[0]) == described(urls[1])
