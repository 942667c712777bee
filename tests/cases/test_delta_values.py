"""A value in a table means to wap what it meant to the writer who put it there."""

from datetime import UTC, date, datetime

import pyarrow as pa
from deltalake import write_deltalake

from tests.delta_logs import Log
from tests.playground import D1

HOURLY = {"partition_by": ["hour"], "columns": None}


def hours(ids):
    """`hours({9: 1})` is a row with the id 1, at 09:00 UTC."""
    return pa.table({"hour": [datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in ids], "id": list(ids.values())})


def from_tokyo(location, ids):
    """delta-rs logs the hour with no zone, so its 09:00 stands for that of a writer in Tokyo."""
    write_deltalake(location, hours({hour + 9: id_ for hour, id_ in ids.items()}), partition_by=["hour"], mode="append")


def read(play, table="orders"):
    rows = play.table(table).read()
    return {row["hour"].hour: row["id"] for row in (rows.toArrow() if play.session else rows).to_pylist()}


def test_an_hour_with_no_zone_is_refused_until_the_contract_states_the_zone(play):
    from_tokyo(play.location(), {0: 1, 9: 2})
    play.contract(**HOURLY)
    refused = play.wap("run", "orders", play.csv(hours({9: 3})))
    assert (refused.status, "writer_timezone" in refused.err, play.staged_batches()) == (2, True, [])

    play.contract(**HOURLY, writer_timezone="Asia/Tokyo")
    play.table().adopt()
    play.send(hours({9: 3}))

    assert (read(play), sorted(row["id"] for row in play.published())) == ({0: 1, 9: 3}, [1, 3])


def test_such_an_hour_is_found_in_a_checkpoint_and_in_a_later_commit(embedded):
    from_tokyo(embedded.location(), {0: 1, 9: 2})
    log = Log(embedded.location())
    log.fill_to(1)
    log.checkpoint()
    log.drop_before(1)
    embedded.contract(**HOURLY, writer_timezone="Asia/Tokyo")
    embedded.table().adopt()

    from_tokyo(embedded.location(), {0: 3})

    assert read(embedded) == {9: 2}


def test_such_an_hour_in_a_source_table_needs_the_zone_too(embedded):
    from_tokyo(source := embedded.root / "source", {0: 1})
    embedded.contract(**HOURLY)
    assert "writer_timezone" in embedded.wap("run", "orders", source).err
    embedded.contract(**HOURLY, writer_timezone="Asia/Tokyo")
    assert (embedded.wap("run", "orders", source).status, read(embedded)) == (0, {0: 1})


def test_waps_own_files_are_in_todays_calendar_whatever_the_session_says(spark):
    spark.contract(columns=None)
    spark.session.conf.set(setting := "spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    try:
        spark.table().run(spark.session.sql(f"SELECT DATE '{D1}' AS day, DATE '1500-01-01' AS born"))
    finally:
        spark.session.conf.unset(setting)

    assert spark.published() == [{"day": D1, "born": date(1500, 1, 1)}]
    assert spark.table().read().where("born = DATE '1500-01-01'").count() == 1
