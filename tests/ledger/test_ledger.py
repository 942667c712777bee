import sqlalchemy as sa
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.playground import D1, D2, orders
from wap.ledger.schema import REVISION, metadata


def ledger_engine(play):
    return sa.create_engine(f"sqlite:///{play.root}/warehouse/_wap/ledger.db", poolclass=sa.NullPool)


def copy_as_of(revision, source, target):
    """Fills an empty database with what a wap of that schema would have stored."""
    settings, old = config.Config(), sa.MetaData()
    settings.set_main_option("script_location", "wap.ledger:migrations")
    with source.connect() as reading, target.begin() as writing:
        settings.attributes["connection"] = writing
        command.upgrade(settings, revision)
        old.reflect(writing, only=lambda name, _: name != "alembic_version")
        for table in old.tables.values():
            writing.execute(table.delete())
            if rows := reading.execute(table.select()).mappings().all():
                writing.execute(table.insert(), rows)


def test_the_migrations_build_the_schema_that_the_code_uses(embedded):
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


def test_a_ledger_of_the_first_schema_keeps_its_signals_and_its_one_offs(embedded):
    embedded.contract(rules={"small": "id < 2"})
    batch = embedded.send(orders({D1: [1], D2: [2]}))["batch"]
    embedded.table().override(batch, partition={"day": D2}, by="on-call", reason="once", one_off=True)
    signals = embedded.signals()
    first = embedded.root / "first.db"
    copy_as_of("0001", ledger_engine(embedded), sa.create_engine(f"sqlite:///{first}", poolclass=sa.NullPool))
    first.replace(embedded.root / "warehouse/_wap/ledger.db")

    assert embedded.signals() == signals
    assert embedded.ledger("SELECT partition_key ->> 'day' FROM verdicts WHERE excluded") == [(str(D2),)]
