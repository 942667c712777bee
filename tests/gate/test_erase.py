"""`wap erase`: the rows leave every copy, and all else goes on working."""

import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

import wap
from tests.interruptions import killed, once
from tests.playground import D1, D2, D3, Playground, arrow_of, orders
from tests.promises.faults import Faults
from tests.spark_tables import SparkTable
from wap.adapters.ledger.batches import Batches
from wap.adapters.ledger.erasures import Erasures
from wap.adapters.ledger.redacting import Redacting
from wap.adapters.storage import download, store
from wap.adapters.tables.delta.format import DeltaFormat
from wap.core.model.partition import PartitionKey

# Each sorts last in its column, so that statistics have it too.
ID, EMAIL, NAME, PAY = 907_311, "zq.lee@example.org", "Zqlee Erased", 777_123
SECRETS, WHERE = (str(ID), EMAIL, NAME, str(PAY)), f"email = '{EMAIL}'"
SCHEMA = pa.schema({"day": pa.date32(), "id": pa.int64(), "email": pa.string(), "name": pa.string(), "pay": pa.int64()})
FEED = "delta.enableChangeDataFeed"
COLUMNS = {"day": "date", "id": "bigint", "email": "string", "name": "string", "pay": "bigint"}


def people(ids_by_day, **changes):
    """`changes` are to the row of ID."""

    def row(day, id_):
        if id_ == ID:
            return {"day": day, "id": ID, "email": EMAIL, "name": NAME, "pay": PAY, **changes}
        return {"day": day, "id": id_, "email": f"p{id_}@example.org", "name": f"Person {id_}", "pay": 100 + id_}

    return pa.Table.from_pylist([row(day, id_) for day, ids in ids_by_day.items() for id_ in ids], SCHEMA)


def contract(play, **changes):
    play.contract(**{"columns": COLUMNS, "key": ["id"], **changes})


def erase(play, where=WHERE, **options):
    return play.table().erase(where, **{"by": "dpo", "reason": "ticket 12", **options})


def run(play, source, **options):
    try:
        return play.table().run(source, **options)
    except wap.Held as held:
        return held.report


def traces(play, secrets=SECRETS):
    """The files in the warehouse that have a secret in a byte or in a row."""
    found = []
    for path in sorted(path for path in (play.root / "warehouse").rglob("*") if path.is_file()):
        content = raw = path.read_bytes()
        if raw.startswith(b"PAR1"):
            content += str(pq.ParquetFile(path).read().to_pylist()).encode()
        elif path.suffix == ".arrows":
            content += str(pa.ipc.open_stream(raw).read_all().to_pylist()).encode()
        elif path.suffix == ".gz":
            content += gzip.decompress(raw)
        if any(has(content, secret) for secret in secrets):
            found.append(str(path.relative_to(play.root / "warehouse")))
    return found


def has(content, secret):
    """A number counts only where it stands alone, as any digits may turn up in a hash or a time."""
    return bool(re.search((rf"(?<![\w.]){secret}(?!\w)" if secret.isdigit() else re.escape(secret)).encode(), content))


def require_true_signals(play):
    """Each signal has its partition's count, and gives those rows at its version and through the mirror."""
    signals, ids = play.signals(), play.ids()
    assert {day: each["rows"] for day, each in signals.items() if each["rows"]} == {
        str(d): len(i) for d, i in ids.items()
    }
    assert {day: (e["rows"], e["version"]) for day, e in play.mirrored().items()} == {
        day: (each["rows"], each["version"]) for day, each in signals.items()
    }
    for day, own in ids.items():
        assert sorted(arrow_of(play.table().read(day=day))["id"].to_pylist()) == own
        at_signal = QueryBuilder().register("t", DeltaTable(play.location(), version=signals[str(day)]["version"]))
        assert (
            sorted(pa.table(at_signal.execute(f"SELECT id FROM t WHERE day = '{day}'").read_all())["id"].to_pylist())
            == own
        )


def rich_story(play):
    """Leaves the person in every kind of copy. Returns the two batches that were last added to D1, the last first."""
    rules = {"paid": "pay > 0", "named": {"check": "name NOT LIKE '%?'", "on_fail": "quarantine", "mostly": 0.1}}
    rules["modest"] = {"check": "max(pay) < 9999", "on_fail": "warn"}
    contract(play, rules=rules, key_scope="table", recipe="tidy", suites=["orders"])
    highest = {"column": "pay", "max_value": 9999}
    play.suite({"type": "expect_column_max_to_be_between", "kwargs": highest, "severity": "warning"})
    steps = [{"op": "normalise", "column": "name", "trim": True}, {"op": "quarantine", "where": "name LIKE '%!'"}]
    play.file("recipes/tidy.json", json.dumps(steps))
    pq.write_table(people({D1: [1, 2, 4, ID]}), play.root / "second.parquet")
    crowd = [*range(100, 160), ID]
    uncast = play.csv(people({D3: [ID, 9]}), "uncast.csv").read_text().replace(str(PAY), f"{PAY} EUR")
    reports = [
        run(play, play.csv(people({D1: [1, 2, ID], D2: [3]}), "first.csv")),
        run(play, play.root / "second.parquet"),
        run(play, people({D1: [ID, 6]}, name=f"{NAME}?"), mode="merge"),  # a rule quarantines the row
        play.table().rollback(partition={"day": D1}),
        run(play, people({D1: [5]}), mode="append"),
        run(play, people({D1: [ID, 7]}, email="moved@example.org"), mode="merge"),  # only the key tells whose it is
        run(play, people({D1: [ID, 8]}), mode="merge"),
        run(play, people({D2: crowd}, name=f"{NAME}!"), mode="merge"),  # the recipe sets the row aside
        run(play, people({D3: [number + 100 for number in crowd[:-1]] + [ID]}, pay=-PAY), mode="merge"),
    ]
    assert [bool(each.held) for each in reports] == [False] * 8 + [True]
    assert play.table().repair(by="ann").unresolved == 0
    assert run(play, play.file("uncast.csv.gz", gzip.compress(uncast.encode())), mode="merge").held
    DeltaTable(play.location()).create_checkpoint()
    return reports[6].batch, reports[5].batch


def test_no_byte_of_the_warehouse_has_the_rows_and_the_rest_goes_on_working(embedded, monkeypatch):
    play = embedded
    monkeypatch.setattr("wap.gate.audit.carry.SAMPLE_ROWS", 0)
    last, before_last = rich_story(play)
    ids, files, cursor = play.ids(), traces(play), play.wap("changes", "orders").json[-1]["cursor"]
    kinds = ("_input", "_raw", "_rejected", "_set_aside", "_rewritten", "_carried", "checkpoint", "0.json", "ledger.db")
    assert [kind for kind in kinds if not any(kind in name for name in files)] == []

    preview = play.wap("erase", "orders", "--where", WHERE, "--dry-run").json
    assert (traces(play), play.ids(), preview["rows"]) == (files, ids, 1)
    done = play.wap("erase", "orders", "--where", WHERE, "--by", "dpo", "--reason", f"{EMAIL} asked")

    assert done.json == preview | {"dry_run": False}
    assert traces(play, [*SECRETS, "moved@example.org", "email ="]) == []
    assert play.ids() == {day: [id_ for id_ in own if id_ != ID] for day, own in ids.items()}
    require_true_signals(play)
    assert [(each["key"], each["rows"]) for each in play.wap("changes", "orders", "--after", cursor).json] == [
        ({"day": str(D1)}, 6)
    ]
    named = " ".join(each["what"] for each in preview["unreachable"])
    assert all(name in named for name in ("first.csv", "second.parquet", "uncast.csv.gz", "Backups"))
    event = play.wap("history", "orders", "--partition", f"day={D1}").json[-1]
    assert (event["event"], event["by"], event["reason"]) == ("erased", "dpo", "[erased] asked")
    calls = (["status", "orders"], ["explain", "orders"], ["profile", "orders"], ["rows", "orders", last], ["gc"])
    assert [each.err for each in (play.wap(*call) for call in calls) if each.status > 1] == []

    # A merge on the rewritten files, and then back through every version, with no help from the table's past.
    third = run(play, people({D1: [1, 8, 10]}), mode="merge").batch
    DeltaTable(play.location()).vacuum(0, dry_run=False, enforce_retention_duration=False)
    for batch, left in ((third, [1, 2, 4, 5, 7, 8]), (last, [1, 2, 4, 5, 7]), (before_last, [1, 2, 4, 5])):
        play.table().rollback(batch=batch)
        assert play.ids()[D1] == left
    assert not run(play, play.root / "second.parquet").held
    resent = run(play, play.csv(people({D2: [ID, 3, 11]}, email="new@example.org")), mode="merge")
    assert "still has 1 row that wap has erased" in str(resent)
    assert ID not in [row["id"] for row in play.published()] and traces(play) == []
    require_true_signals(play)


def test_postgres_has_the_values_in_no_row_and_no_page(embedded, postgres):
    play, url = embedded, postgres.new_database()
    play.file("conf/wap.yml", json.dumps({"ledger": url}))
    rich_story(play)

    def found():
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CHECKPOINT")
            names = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            rows = str([connection.execute(f'SELECT * FROM "{name}"').fetchall() for (name,) in names])
            paths = "SELECT pg_relation_filepath(oid) AS path FROM pg_class WHERE oid > 16383 AND relkind IN ('r', 't')"
            pages = b"".join(
                each for (each,) in connection.execute(f"SELECT pg_read_binary_file(path) FROM ({paths}) p")
            )
        return [[secret for secret in SECRETS if has(content, secret)] for content in (rows.encode(), pages)]

    play.contract("gold", reconcile={"paid": {"with": "orders", "this": "count(*)", "that": "count(*)", "by": ["id"]}})
    assert str(ID) in str(play.send(orders({D1: [1, 2, 4, 5, 7, 8]}), "gold"))
    assert all(EMAIL in each for each in found())
    erase(play)
    assert (found(), traces(play)) == ([[], []], [])


@pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.matrix)])
def test_it_can_be_killed_at_each_step_and_repeated(tmp_path, monkeypatch, stride):
    start = Playground(tmp_path / "start")
    contract(start, mode="merge")
    run(start, start.csv(people({D1: [1, ID]})))
    merged = run(start, people({D1: [ID, 2]}, pay=PAY + 1)).batch
    faults = Faults(monkeypatch, also=["delete"])

    states = {}

    def keep_state():
        """Copies the project as a kill at this point would leave it, with nothing tidied up, unless that is known."""
        state = frozenset((path, path.read_bytes()) for path in start.root.rglob("*") if path.is_file())
        if state not in states:
            states[state] = Playground(tmp_path / str(len(states)))
            shutil.copytree(start.root, states[state].root, dirs_exist_ok=True)

    with faults.at_each(keep_state):
        erase(start)

    assert len(states) > 15
    for play in list(states.values())[1::stride]:
        assert set(play.table().read(day=D1)["id"].to_pylist()) - {ID} == {1, 2}, play.root
        erase(play)
        assert (traces(play), play.ids(), play.table().signals()[0].rows) == ([], {D1: [1, 2]}, 2), play.root
        play.table().rollback(batch=merged)
        assert play.ids() == {D1: [1]}, play.root


def test_the_table_takes_no_change_until_any_erasure_finishes_one_that_was_killed(embedded, monkeypatch):
    play = embedded
    contract(play)
    run(play, people({D1: [1, 2, ID]}))
    audited = play.table().write(people({D2: [3, 4]}))
    play.table().audit(audited)
    killed(monkeypatch, Redacting, "follow_files", lambda: erase(play))

    for call in (lambda: run(play, people({D3: [5]})), lambda: play.table().publish(audited)):
        with pytest.raises(wap.ServiceError, match="dpo is erasing rows of orders"):
            call()
    erase(play, "id = 3")

    play.table().publish(audited)
    assert (play.ids(), traces(play)) == ({D1: [1, 2], D2: [4]}, [])
    require_true_signals(play)


def test_rows_that_race_an_erasure_are_erased_or_refused_and_no_other_is_lost(embedded, monkeypatch):
    play = embedded
    contract(play, mode="append")
    run(play, people({D1: [1, ID]}))
    once(monkeypatch, Erasures, "begin", lambda: run(play, people({D2: [2, ID]})))
    once(monkeypatch, DeltaFormat, "commit", lambda: write_deltalake(play.location(), people({D1: [3]}), mode="append"))
    erase(play)
    assert (play.ids(), traces(play), list(play.signals())) == ({D1: [1, 3], D2: [2]}, [], [str(D2)])

    once(monkeypatch, Batches, "add", lambda: erase(play, "id = 2"))
    with pytest.raises(wap.ServiceError, match="erased while this call worked"):
        run(play, people({D3: [2, 4]}))
    assert traces(play, ["p2@example.org"]) == []
    run(play, people({D3: [2, 4]}))
    assert play.ids() == {D1: [1, 3], D3: [4]}


def test_a_feed_loses_every_change_of_the_key_and_cannot_bring_it_back(embedded):
    play = embedded
    changes = {"order_by": "seq", "delete_when": "op = 'D'", "except": ["op", "seq"], "history": True}
    contract(play, mode="merge", key_scope="table", changes=changes)

    def feed(rows, seq):
        return rows.append_column("seq", pa.repeat(seq, len(rows))).append_column("op", pa.repeat("U", len(rows)))

    deletes = [{"id": id_, "seq": 3, "op": "D"} for id_ in (2, ID)]
    sent = [feed(people({D1: [1, 2, ID]}), 1), feed(people({D2: [ID, 3]}, email="moved@example.org"), 2)]
    sent += [pa.Table.from_pylist(deletes, sent[0].schema), feed(people({D1: [ID, 4]}), 5)]
    assert not any(run(play, rows).held for rows in sent)
    assert any(name.startswith("_wap/staging/orders/changes-") for name in traces(play))

    erase(play)

    assert not any(run(play, rows).held for rows in (*sent, feed(people({D3: [ID]}), 9)))
    assert traces(play, [*SECRETS, "moved@example.org"]) == []
    current = [row["id"] for row in play.published() if row["valid_to"] is None]
    assert sorted(current) == [1, 3, 4]  # the delete of 2 is still remembered
    require_true_signals(play)


def test_a_table_with_no_key_remembers_whole_rows_of_any_type(play):
    play.contract(mode="append", columns=None)
    at = datetime(2024, 3, 1, 9, 30, 0, 120, UTC)
    plain = {"day": D1, "who": {"email": EMAIL, "tags": ["a", None]}, "at": at, "x": 0.1, "d": Decimal("1.50")}
    plain |= {"raw": b"\0", "seen": [("k", 1.5)]}
    schema = pa.Table.from_pylist([plain | {"seen": None}]).schema
    schema = schema.set(6, pa.field("seen", pa.map_(pa.string(), pa.float64())))
    other = plain | {"who": {"email": "other@example.org", "tags": []}}
    play.send(pa.Table.from_pylist([plain, other], schema))

    assert erase(play, f"who.email = '{EMAIL}'").rows == 1
    assert traces(play, [EMAIL]) == []

    # The other engine must hash the row alike.
    near = [plain | change for change in ({"x": 0.2}, {"seen": [("k", 2.0)]}, {"who": {"email": EMAIL, "tags": ["a"]}})]
    wap.open(play.root, engine="embedded").table("orders").run(pa.Table.from_pylist([plain, *near], schema))
    assert [row in play.published() for row in (plain, other, *near)] == [False, True, True, True, True]


def test_only_the_keys_that_are_meant_go(embedded):
    play = embedded
    contract(play, rules={"paid": "pay > 0"})
    run(play, people({D1: [1, 2], D2: [1, 2]}))
    stray = people({D1: [ID]}, id=2, pay=-1)  # under another person's id
    assert run(play, pa.concat_tables([stray, people({D1: [3]})])).held

    report = erase(play)
    assert (report.rows, report.kept_keys, traces(play, [EMAIL])) == (0, 1, [])
    erase(play, f"id = 1 AND day = '{D1}'")  # each partition has keys of its own
    run(play, people({D1: [1, 2, 4], D3: [1, 2]}))
    assert play.ids() == {D1: [2, 4], D2: [1, 2], D3: [1, 2]}
    erase(play, "id = 2")
    run(play, people({date(2024, 3, 4): [1, 2]}))
    assert [own for _, own in sorted(play.ids().items())] == [[4], [1], [1], [1]]


def test_a_column_that_a_copy_lacks_is_not_taken_for_null(embedded):
    play = embedded
    contract(play, new_columns="fail")
    run(play, people({D1: [1, 2]}))
    renamed = run(play, people({D2: [3, 4]}).rename_columns(["day", "id", "mail", "name", "pay"]))
    assert renamed.held

    for where in ("mail IS NULL", "coalesce(mail, '') NOT LIKE '%@%'"):
        with pytest.raises(wap.UsageError, match="has no column mail"):
            erase(play, where)
    report = erase(play, "email IS NULL AND pay > 0")
    assert (report.batches, f"batch {renamed.batch}, which has no column email" in str(report)) == ({}, True)
    report = erase(play, "lower(mail) = 'p3@example.org' OR email = 'p1@example.org'")
    assert (report.batches[renamed.batch], play.ids()) == (1, {D1: [2]})


def test_a_value_that_needs_a_widened_column_is_not_taken_for_an_erased_null(embedded):
    play = embedded
    contract(play, key=None, mode="append", columns=COLUMNS | {"pay": "int"})
    run(play, people({D1: [1, ID]}, pay=None))
    erase(play)
    contract(play, key=None, mode="append")
    run(play, pa.concat_tables(people({D1: [ID]}, pay=pay) for pay in (None, 2**40)))
    assert [row["pay"] for row in play.published() if row["id"] == ID] == [2**40]


def test_the_checks_of_other_tables_lose_the_rows_that_they_quote(embedded):
    play = embedded
    contract(play)
    compared = {"with": "orders", "this": "sum(total)", "that": "sum(pay)", "by": ["id"]}
    columns = {"day": "date", "id": "bigint", "total": "bigint"}
    play.contract("gold", columns=columns, reconcile={"paid": compared})
    play.contract("missing", columns=columns, suites=["orders"])
    query = "SELECT o.* FROM orders o LEFT ANTI JOIN {batch} b ON o.id = b.id"
    play.suite(("unexpected_rows_expectation", {"unexpected_rows_query": query}))
    run(play, people({D1: [1, ID], D2: [2]}))
    totals = pa.table({"day": [D1, D2], "id": [1, 2], "total": [101, 5]})
    assert all(str(PAY) in str(play.send(totals, name)) for name in ("gold", "missing"))
    assert play.wap("repair", "gold").status == 1

    erase(play)

    assert traces(play) == []
    assert "a difference of -97" in play.wap("explain", "gold").out  # of another key
    (again,) = play.table("missing").reaudit()
    assert ("[erased]" in str(again), "p2@example.org" in str(again), traces(play)) == (False, True, [])


def test_the_value_of_a_partition_that_had_only_those_rows_is_named(embedded):
    contract(embedded, partition_by=["name"])
    run(embedded, people({D1: [1, ID]}))
    assert [NAME in each.what for each in erase(embedded).unreachable if each.kind == "partition"] == [True]


def test_an_append_only_table_is_refused_until_the_property_is_off(embedded):
    play = embedded
    contract(play, mode="append")
    run(play, people({D1: [1, ID]}))
    DeltaTable(play.location()).alter.set_table_properties({"delta.appendOnly": "true"})
    refused = play.wap("erase", "orders", "--where", WHERE, "--by", "dpo", "--reason", "asked")
    assert (refused.status, "Set delta.appendOnly to false" in refused.err) == (2, True)
    assert (play.ids(), play.ledger("SELECT * FROM erasures")) == ({D1: [1, ID]}, [])

    DeltaTable(play.location()).alter.set_table_properties({"delta.appendOnly": "false"})
    assert (erase(play).rows, traces(play)) == (1, [])


def test_a_partition_or_a_held_batch_may_lose_all_its_rows(embedded):
    play = embedded
    contract(play, rules={"paid": "pay > 0"}, consumers=["billing"])
    play.contract("totals", upstream=["orders"])
    sources = [play.csv(people({D1: [ID], D2: [1]}), "a.csv"), play.csv(people({D3: [ID]}, pay=-1), "b.csv")]
    assert [bool(run(play, each).held) for each in sources] == [False, True]

    report = erase(play, f"id = {ID} OR day = '{D3}'")

    assert {"source", "downstream", "partition"} <= {each.kind for each in report.unreachable}
    assert "totals" in str(report) and "billing" in str(report)
    assert (play.table().incidents(), len(play.table().read(day=D1)), traces(play)) == ([], 0, [])
    assert not any(run(play, each).held for each in sources)
    with pytest.raises(wap.UsageError, match=r"no rows in .* but those of erased keys"):
        run(play, people({D1: [ID]}))
    require_true_signals(play)


def test_a_record_loses_the_values_though_gc_has_taken_its_batch(embedded, monkeypatch):
    play = embedded
    contract(play, rules={"paid": "pay > 0"})
    run(play, people({D1: [1]}))
    play.table().discard(run(play, people({D2: [ID, 2]}, pay=-PAY)).batch, by="ann", reason=f"{EMAIL} is wrong")
    other = run(play, people({D3: [ID]}, id=3, email="p3@example.org", name="Three", pay=-3))
    monkeypatch.setattr("wap.core.model.retention.GRACE", timedelta())
    wap.open(play.root).gc(retention="0s")
    assert traces(play) == ["_wap/ledger.db"]

    # An open connection keeps a write-ahead log from being removed.
    with closing(sqlite3.connect(play.root / "warehouse/_wap/ledger.db", isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; VACUUM")
        assert "_wap/ledger.db-wal" in traces(play)
        erase(play)
        assert traces(play) == []

    assert play.table().audit(other.batch).to_json() == other.to_json()
    assert traces(play, ["p3@example.org"])[0] == "_wap/ledger.db"


def test_another_writers_files_and_log_lose_the_rows_too(embedded):
    play = embedded
    contract(play, mode="append")
    write_deltalake(play.location(), people({D1: [1, ID], D2: [2, ID], D3: [3]}), partition_by=["day"])
    DeltaTable(play.location()).delete(f"{WHERE} AND day = '{D2}'")
    play.table().adopt()
    run(play, people({D1: [4], D3: [5]}))
    DeltaTable(play.location()).create_checkpoint()
    log = {path: path.stat() for path in (play.location() / "_delta_log").glob("0*")}

    assert erase(play).partitions == {PartitionKey.of({"day": D1}): 1}

    assert traces(play) == []
    assert all(path.stat().st_size == was.st_size for path, was in log.items())
    assert all(abs(path.stat().st_mtime - was.st_mtime) < 1e-3 for path, was in log.items())
    require_true_signals(play)
    with pytest.raises(wap.UsageError, match="were only in the table"):
        play.table().rollback(partition={"day": D1})
    play.table().rollback(partition={"day": D3})
    assert play.ids() == {D1: [1, 4], D2: [2], D3: [3]}


def test_a_bad_call_changes_nothing(embedded):
    play = embedded
    contract(play)
    run(play, people({D1: [1, ID]}))
    for where, words in {
        "emial = 'a'": "Did you mean email",
        "email = ": "not valid Spark SQL",
        "1 = 1": "names no column",
        "id IN (SELECT 1)": "no query in it",
        "CAST(email AS INT) = 1": "Use try_cast",
    }.items():
        refused = play.wap("erase", "orders", "--where", where, "--by", "dpo", "--reason", "asked")
        assert (refused.status, words in refused.err, "example.org" in refused.err) == (2, True, False), refused.err
    assert "name and a reason" in play.wap("erase", "orders", "--where", WHERE).err
    assert not run(play, people({D2: [ID]})).held and play.ids() == {D1: [1, ID], D2: [ID]}


@pytest.mark.matrix
def test_a_bucket_loses_the_rows_too(cloud):
    contract(cloud, mode="merge")
    run(cloud, cloud.csv(people({D1: [1, ID]})))
    merged = run(cloud, people({D1: [ID, 2]}, pay=5)).batch

    assert "versions" in {each.kind for each in erase(cloud).unreachable}

    warehouse = cloud.table().location
    warehouse = replace(warehouse, key=warehouse.key.removesuffix("/orders"))
    for file in store(warehouse).files(warehouse):
        download(warehouse / file.path, cloud.root / "warehouse" / file.path)
    assert (traces(cloud), cloud.ids()) == ([], {D1: [1, 2]})
    cloud.table().rollback(batch=merged)
    assert cloud.table().read(day=D1)["id"].to_pylist() == [1]


@pytest.mark.matrix
def test_spark_erases_from_deletion_vectors_mapped_columns_and_the_change_feed(spark):
    contract(spark)
    settings = {"enableDeletionVectors": True, "enableChangeDataFeed": True, "columnMapping_mode": "name"}
    columns = ", ".join(f"{name} {type_}" for name, type_ in COLUMNS.items())
    table = SparkTable(spark).create(columns=columns, checkpointInterval=2, **settings)
    rows = spark.native(people({D1: [1, ID], D2: [2, ID]})).coalesce(1)
    rows.write.format("delta").mode("append").save(str(spark.location()))
    table.sql(f"DELETE FROM {{}} WHERE {WHERE} AND day = '{D2}'")
    assert any("checkpoint" in name for name in traces(spark))

    assert erase(spark).rows == 1

    assert (traces(spark), table.ids()) == ([], {D1: [1], D2: [2]})


def test_change_data_keeps_the_changes_of_other_rows(embedded):
    play = embedded
    contract(play)
    write_deltalake(play.location(), people({D1: [1, ID]}), partition_by=["day"], configuration={FEED: "true"})
    DeltaTable(play.location()).update({"name": "upper(name)"})
    DeltaTable(play.location()).alter.set_table_properties({FEED: "false"})
    assert any("_change_data" in name for name in traces(play))

    erase(play)

    changes = pa.table(DeltaTable(play.location(), version=1).load_cdf(1, 1).read_all())
    assert (traces(play), sorted(changes["name"].to_pylist())) == ([], ["PERSON 1", "Person 1"])
