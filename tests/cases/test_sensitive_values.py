"""A sensitive value is only in data files, under any column's name."""

import json
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.playground import D1, D2, D3, checks_of
from wap.core.errors import UsageError

SECRET, FIRST, HIDDEN = "secret@example.com", "first@example.com", "[sensitive]"
CONTACTS = {"day": "date", "id": "bigint", "email": "string", "zip": "string"}
PERSON = pa.struct({"name": pa.string(), "email": pa.string()})
ZIP_RULE = {"zip": "length(zip) = 5"}


def rows(*lines, columns=tuple(CONTACTS)):
    return pa.Table.from_pylist([dict(zip(columns, line, strict=True)) for line in lines])


def source(play, table, name="in/rows.parquet"):
    path = play.file(name, b"")
    pq.write_table(table, path)
    return path


def leaks(play, *secrets):
    """The files that have one of the secrets and are no data files. A checkpoint is searched once it is unpacked."""
    found = []
    for path in filter(lambda path: path.is_file(), play.root.rglob("*")):
        if "_delta_log" in path.parts and path.suffix == ".parquet":
            content = str(pq.read_table(path).to_pylist()).encode()
        elif path.suffix == ".arrows":
            content = str(pa.ipc.open_stream(path.read_bytes()).read_all().to_pylist()).encode()
        else:
            content = b"" if path.suffix in (".parquet", ".csv") else path.read_bytes()
        if any(secret.encode() in content + bytes(path) for secret in secrets):
            found.append(str(path.relative_to(play.root)))
    return found


def all_that_is_shown(play, batch):
    calls = [
        *([name, "orders"] for name in ("status", "incidents", "history")),
        ["rows", "orders", batch],
        ["report", "orders", batch, "--out", page := play.root.parent / f"{play.root.name}.html"],
        ["explain", "orders", 1],
        ["repair", "orders", "--dry-run"],
    ]
    results = [play.wap(*call, as_json=as_json) for call in calls for as_json in (True, False)]
    assert [result.err for result in results if result.status > 1] == []
    return page.read_text() + "".join(result.out + result.err for result in results)


def statistics(play):
    """Of each file that is in the table."""
    adds = pa.table(DeltaTable(play.location()).get_add_actions(flatten=True)).to_pylist()
    return [{name: value for name, value in add.items() if name[:4] in ("min.", "max.") and value} for add in adds]


def test_a_field_is_hidden_in_a_struct_a_list_and_a_map(play):
    person = {"name": "ann", "email": SECRET}
    cells = {
        "customer": pa.array([person], PERSON),
        "contacts": pa.array([[person]], pa.list_(PERSON)),
        "by_role": pa.array([[("boss", person)]], pa.map_(pa.string(), PERSON)),
        "attrs": pa.array([[("pin", "Zq-77")]], pa.map_(pa.string(), pa.string())),
        "whole": pa.array([{"name": "Zq Lee", "email": None}], PERSON),
    }
    paths = ["customer.email", "Contacts.EMAIL", "by_role.email", "attrs.pin", "whole"]
    columns = {"day": "date", "id": "bigint", "customer": "struct<name:string,email:string>"}
    play.contract(columns=columns, sensitive=paths, rules={"big": "id > 1"})
    assert play.wap("validate").status == 0
    held = play.wap("run", "orders", source(play, pa.table({"day": [D1], "id": [1], **cells})))
    masked = {"name": "ann", "email": HIDDEN}
    expected = {
        "customer": masked,
        "contacts": [masked],
        "by_role": [["boss", masked]],
        "attrs": HIDDEN,
        "whole": HIDDEN,
    }
    assert held.checks["big"]["sample"][0]["row"] == {"day": "2024-03-01", "id": 1, **expected}
    assert (held.status, held.checks["schema"]["status"]) == (1, "pass")
    (row,) = play.table().rows(held.json["batch"]).read_all().to_pylist()
    assert (row["customer"], row["contacts"], row["by_role"]) == (masked, [masked], [("boss", masked)])
    assert leaks(play, SECRET, "Zq") == []
    if play.engine == "embedded":
        shown = all_that_is_shown(play, held.json["batch"])
        assert SECRET not in shown and "Zq" not in shown
        assert SECRET in play.wap("rows", "orders", held.json["batch"], "--reveal").out


def test_a_struct_that_lacks_its_sensitive_field_is_hidden_whole(embedded):
    embedded.contract(columns=None, sensitive=["customer.surname"], rules={"big": "id > 1"})
    report = embedded.send(pa.table({"day": [D1], "id": [1], "customer": [{"last_name": "Zq"}]}))
    checks = checks_of(report["partitions"][0])
    assert checks["big"]["sample"][0]["row"]["customer"] == HIDDEN
    assert "customer.surname is sensitive but not in the batch" in checks["schema"]["message"]
    assert leaks(embedded, "Zq") == []


def test_checks_and_queries_read_the_open_fields_of_a_struct_and_not_the_others(embedded):
    embedded.contract(columns=None, sensitive=["customer.email"], suites=["orders"])
    least = "expect_column_min_to_be_between"
    embedded.suite(*((least, {"column": f"customer.{name}", "min_value": 0}) for name in ("age", "email")))
    report = embedded.send(pa.table({"day": [D1], "customer": [{"age": 41, "email": 90417}]}))
    assert [c["observed"] for c in report["partitions"][0]["checks"] if c["check"] == least] == [41, HIDDEN]

    def ask(sql):
        return embedded.wap("ask", "orders", sql)

    assert ask("SELECT customer.age AS a FROM orders WHERE customer.age > 1").json["rows"] == [{"a": 41}]
    assert ask("SELECT * FROM orders").json["rows"] == [{"day": "2024-03-01", "customer": HIDDEN}]
    for sql in (
        "customer.email FROM orders",
        "customer.age, customer FROM orders",
        "c.email FROM (SELECT customer AS c FROM orders LIMIT 1)",
    ):
        refused = ask(f"SELECT {sql}")
        assert refused.status == 2 and "customer is sensitive" in refused.err
    assert leaks(embedded, '90417"', "90417,") == []


def test_a_draft_and_a_cleaning_take_a_path_and_show_no_value(embedded):
    (embedded.root / "signal_tables/orders.yml").unlink()
    people = [{"name": f"n{n % 3}", "email": "Zquinn"} for n in range(40)]
    path = source(embedded, pa.table({"day": [D1] * 40, "who": people, "zip": ["10001"] * 39 + [SECRET]}))
    drafted = embedded.wap("suggest", "orders", path, "--sensitive", "who.email", as_json=False)
    assert drafted.status == 0 and "who.email" in (embedded.root / "signal_tables/orders.yml").read_text()
    cleaned = embedded.wap("clean", "orders", path)
    assert cleaned.status == 0
    shown = drafted.out + drafted.err + cleaned.out + cleaned.err
    assert "Zquinn" not in shown and SECRET not in shown and leaks(embedded, "Zquinn", SECRET) == []


def test_no_log_has_the_bounds_of_a_sensitive_column_and_keys_are_still_found(play):
    play.contract(columns=CONTACTS, sensitive=["email"], mode="append", key=["email"])
    assert play.send(rows((D1, 1, SECRET, "10001")), batch_id="a")["partitions"][0]["published"]
    assert statistics(play) == [{"min.id": 1, "max.id": 1, "min.zip": "10001", "max.zip": "10001"}]
    assert play.send(rows((D1, 2, FIRST, "10002")), batch_id="b")["partitions"][0]["published"]
    (again,) = play.send(rows((D1, 3, SECRET, "10003")), batch_id="c")["partitions"]
    assert checks_of(again)["key"]["status"] == "fail"
    assert leaks(play, SECRET, FIRST) == []


def test_quarantines_rejects_merges_rollbacks_and_checkpoints_log_no_value(embedded):
    rules = {"small": {"check": "id < 99", "on_fail": "quarantine", "mostly": 0.1}}
    embedded.contract(columns=CONTACTS, sensitive=["email"], mode="merge", key=["id"], rules=rules)
    for id_ in range(11):
        assert embedded.send(rows((D1, id_, SECRET, "10001"), (D1, 99, FIRST, "10001")))["partitions"][0]["published"]
    assert (
        embedded.wap("run", "orders", embedded.file("in/a.csv", f"day,id,email,zip\n{D1},x,{SECRET},1\n")).status == 1
    )
    embedded.table().rollback(partition={"day": D1})
    assert embedded.ids() == {D1: list(range(10))}
    assert list(embedded.location().glob("_delta_log/*.checkpoint.parquet"))
    assert leaks(embedded, SECRET, FIRST) == []


def test_an_append_carries_no_figure_of_a_sensitive_column_to_the_next(embedded):
    embedded.contract(columns=None, sensitive=["pay", "email"], mode="append", suites=["orders"])
    embedded.suite(("expect_column_max_to_be_between", {"column": "pay", "min_value": 700_000_000}))
    for id_, pay in enumerate([712_345_678, 1, 2]):
        report = embedded.send(pa.table({"day": [D1], "id": [id_], "pay": [pay], "email": [SECRET]}))
        assert report["partitions"][0]["published"]
    assert list(embedded.root.rglob("carried.arrows"))
    assert leaks(embedded, SECRET, "712345678") == []


def test_spark_logs_no_value_of_a_table_that_it_must_write(spark):
    spark.contract(columns=CONTACTS, sensitive=["email"])
    spark.send(rows((D1, 1, FIRST, "10001")))
    alter = f"ALTER TABLE delta.`{spark.location()}` SET TBLPROPERTIES"
    spark.session.sql(f"{alter} (delta.enableChangeDataFeed = true)")
    assert spark.send(rows((D2, 2, SECRET, "10002")))["partitions"][0]["published"]
    spark.session.sql(f"{alter} (delta.dataSkippingStatsColumns = 'id')")
    assert spark.send(rows((D3, 3, SECRET, "10003")))["partitions"][0]["published"]
    assert spark.ids() == {D1: [1], D2: [2], D3: [3]}
    assert {day: signal["rows"] for day, signal in spark.signals().items()} == {str(day): 1 for day in (D1, D2, D3)}
    assert sorted(each.get("min.id", 0) for each in statistics(spark)) == [0, 1, 3]
    assert leaks(spark, SECRET, FIRST) == []


def test_a_table_that_needs_statistics_is_refused_until_they_leave_the_column_out(spark):
    spark.contract(columns=CONTACTS, sensitive=["email"])
    spark.session.sql(
        f"CREATE TABLE delta.`{spark.location()}` (day DATE, id BIGINT, email STRING, zip STRING) USING delta "
        "PARTITIONED BY (day) TBLPROPERTIES (delta.enableRowTracking = true)"
    )
    with pytest.raises(UsageError, match=r"rowTracking.*delta\.dataSkippingStatsColumns"):
        spark.send(rows((D1, 1, SECRET, "10001")))
    assert spark.signals() == {} and leaks(spark, SECRET) == []


def test_a_value_in_a_swapped_column_is_hidden(play):
    play.contract(columns=CONTACTS, sensitive=["email"], rules=ZIP_RULE, suites=["orders"])
    play.suite(("expect_column_most_common_value_to_be_in_set", {"column": "zip", "value_set": ["10001"]}))
    assert play.send(rows((D1, 1, FIRST, "10001")))["partitions"][0]["published"]
    report = play.send(rows((D2, 2, "10002", SECRET), (D3, 3, FIRST, "123")))
    swapped, short = (checks_of(each)["zip"]["sample"][0]["row"] for each in report["partitions"])
    assert (swapped["email"], swapped["zip"], short["zip"]) == (HIDDEN, HIDDEN, "123")
    assert play.ids() == {D1: [1]}
    assert SECRET not in json.dumps(report) and leaks(play, SECRET) == []
    if play.engine == "embedded":
        assert SECRET not in all_that_is_shown(play, report["batch"])


@pytest.mark.parametrize(
    ("usual", "stray"),
    [("Ann Lee", "Zquinn O'Neil-Smith"), ("AB1234567", "ZQ7654321"), ("12-3456-78", "98-7654-32"), (None, SECRET)],
    ids=["a name", "a code", "digits", "in a first batch"],
)
def test_a_value_is_hidden_by_its_form_in_samples_and_cast_failures(embedded, usual, stray):
    embedded.contract(
        columns={"day": "date", "id": "bigint", "who": "string", "zip": "string"}, sensitive=["who"], rules=ZIP_RULE
    )
    if usual:
        assert (
            embedded.wap("run", "orders", embedded.file("a.csv", f"day,id,who,zip\n{D1},1,{usual},10001\n")).status == 0
        )
    sent = embedded.file("b.csv", f"day,id,who,zip\n{D2},2,10002,{stray}\n{D2},{stray},3,10003\n")
    held = embedded.wap("run", "orders", sent)
    assert (held.checks["cast"]["status"], held.checks["zip"]["status"]) == ("fail", "fail")
    assert stray not in held.out + held.err + all_that_is_shown(embedded, held.json["batch"])
    assert leaks(embedded, stray) == []


def test_swapped_numbers_are_still_held_as_an_anomaly_and_their_figures_are_hidden(embedded):
    embedded.contract(columns=None, sensitive=["pay"], anomalies=True)
    days = [date(2024, 1, 1) + timedelta(n) for n in range(41)]

    def staff(day, *, swapped=False):
        ages = [20 + (n * 7 + day.day) % 45 for n in range(60)]
        pays = [7_654_000 + (n * 13 + day.toordinal() * 31) % 900 for n in range(60)]
        return pa.table({"day": [day] * 60, "age": pays if swapped else ages, "pay": ages if swapped else pays})

    assert all(each["published"] for each in embedded.send(pa.concat_tables(map(staff, days[:-1])))["partitions"])
    report = embedded.send(staff(days[-1], swapped=True))
    held_for = {(c["check"], c["column"]) for c in report["partitions"][0]["checks"] if c["status"] == "fail"}
    assert ("anomaly", "age") in held_for
    shown = json.dumps(report) + all_that_is_shown(embedded, report["batch"])
    assert "7,65" not in shown and not any(f"{each}7654" in shown for each in " [")
    assert leaks(embedded, "7,654", ":7654", " 7654") == []


def test_a_stray_that_is_published_is_in_no_statistic_or_answer(embedded):
    embedded.contract(columns=CONTACTS, sensitive=["email"])
    embedded.send(rows((D1, 1, FIRST, "10001")))
    embedded.send(rows((D2, 2, "10002", SECRET)))
    assert sorted(each.get("max.zip", "") for each in statistics(embedded)) == ["", "10001"]
    answer = embedded.wap("ask", "orders", "SELECT zip FROM orders ORDER BY id")
    assert answer.json["rows"] == [{"zip": "10001"}, {"zip": HIDDEN}]
    assert SECRET in embedded.wap("ask", "orders", "SELECT zip FROM orders", "--reveal").out
    assert leaks(embedded, SECRET) == []


@pytest.mark.parametrize(
    ("partition_by", "lines", "told"),
    [
        ("day", f"day,id,email,zip\n{SECRET},2,{D2},10002", f"day is {HIDDEN!r}, which is not a date"),
        ("zip", f"day,id,email,zip\n{D2},2,10002,{SECRET}", "zip is an e-mail address in some rows"),
        ("zip", f"day,id,email,zip,{SECRET}\n{D2},2,,10002,", "is named with an e-mail address"),
    ],
)
def test_a_value_that_would_name_a_partition_or_a_column_is_refused(embedded, partition_by, lines, told):
    embedded.contract(columns=CONTACTS, sensitive=["email"], partition_by=[partition_by])
    embedded.send(rows((D1, 1, FIRST, "10001")))
    refused = embedded.wap("run", "orders", embedded.file("a.csv", f"{lines}\n"))
    assert refused.status == 2 and told in refused.err
    assert SECRET not in refused.out + refused.err and leaks(embedded, SECRET) == []


@pytest.mark.parametrize(
    "step", [{"op": "rename", "column": "email", "to": "contact"}, {"op": "split", "column": "email", "into": "zip"}]
)
def test_a_recipe_cannot_move_a_sensitive_value_into_an_open_column(embedded, step):
    embedded.contract(columns=None, sensitive=["email"], recipe="orders")
    embedded.file("recipes/orders.json", json.dumps([step]))
    refused = embedded.wap("run", "orders", source(embedded, rows((D1, 1, SECRET, "10001"))))
    assert refused.status == 2 and f"List {step.get('to', 'zip')} under sensitive" in refused.err


def held_with_values_in_the_ledger(play):
    """Holds a batch, then marks its column sensitive, and returns the batch."""
    stated = {"columns": CONTACTS, "rules": {"mail": "email LIKE '%.org'"}, "suites": ["orders"]}
    play.contract(**stated)
    play.suite(("expect_column_most_common_value_to_be_in_set", {"column": "email", "value_set": ["a"]}))
    report = play.send(rows((D1, 1, SECRET, "10001"), (D2, 2, "Zquinn.org", "10002")))
    play.wap("audit", "orders", report["batch"])
    assert SECRET in str(play.ledger("SELECT checks FROM verdicts"))
    assert "Zquinn" in str(play.ledger("SELECT causes FROM incidents"))
    play.contract(**stated, sensitive=["email"])
    return report["batch"]


def test_the_first_call_that_writes_takes_a_newly_sensitive_column_out_of_the_ledger(play):
    held_with_values_in_the_ledger(play)
    assert play.wap("reaudit", "orders").status == 1
    assert leaks(play, SECRET, "Zquinn") == []
    first = json.loads(play.ledger("SELECT checks FROM verdicts ORDER BY rowid")[0][0])
    mail = next(check for check in first if check["check"] == "mail")
    assert mail["sample"][0]["row"] == {"day": "2024-03-01", "id": 1, "email": HIDDEN, "zip": "10001"}
    assert (mail["status"], mail["message"]) == ("fail", "(email LIKE '%.org') does not hold in 1 of 1 row")


@pytest.mark.parametrize("call", [["watch"], ["gc"]])
def test_upkeep_scrubs_the_ledger_once(embedded, call):
    batch = held_with_values_in_the_ledger(embedded)
    embedded.wap("gc", "--dry-run")
    assert leaks(embedded, SECRET) == ["warehouse/_wap/ledger.db"]
    for _ in range(2):
        embedded.wap(*call)
        assert leaks(embedded, SECRET, "Zquinn") == []
    assert embedded.ledger("SELECT count(*) FROM events WHERE kind = 'sensitive_columns_changed'") == [(1,)]
    assert "Zquinn" not in all_that_is_shown(embedded, batch)


def test_a_batch_whose_log_has_bounds_loses_them_and_can_still_be_published(embedded):
    embedded.contract(columns=CONTACTS)
    batch = embedded.wap("write", "orders", source(embedded, rows((D1, 1, SECRET, "10001")))).json["batch"]
    (log,) = embedded.root.glob("warehouse/_wap/staging/orders/*/_delta_log/*.json")
    bounds = json.dumps(f'"minValues": {{"email": "{SECRET}"}}, "numRecords"')[1:-1]  # as wap used to write them
    log.write_text(log.read_text().replace('\\"numRecords\\"', bounds))
    assert leaks(embedded, SECRET) == [str(log.relative_to(embedded.root))]
    embedded.contract(columns=CONTACTS, sensitive=["email"])
    assert [embedded.wap(call, "orders", batch).status for call in ("audit", "publish")] == [0, 0]
    assert embedded.ids() == {D1: [1]} and leaks(embedded, SECRET) == []


def test_a_ledger_in_postgresql_is_scrubbed(cloud):
    held_with_values_in_the_ledger(cloud)
    assert cloud.wap("gc").status == 0
    stored = str([cloud.ledger(f"SELECT * FROM {name}") for name in ("verdicts", "incidents", "events")])
    assert HIDDEN in stored and SECRET not in stored and "Zquinn" not in stored


def test_a_scrub_reaches_profiles_recipes_budgets_and_the_statistics_of_the_table(embedded):
    stated = {"columns": None, "recipe": "orders", "budget": {"time": "1h", "soft": []}}
    embedded.contract(**stated)
    embedded.file("recipes/orders.json", json.dumps([{"op": "rescale", "column": "pay", "multiply": 10}]))
    embedded.send(pa.table({"day": [D1], "id": [1], "pay": [71_234_567]}))
    assert all("71234567" in str(embedded.ledger(f"SELECT * FROM {name}")) for name in ("verdicts", "cleanings"))
    embedded.contract(**stated, sensitive=["pay"])
    assert embedded.wap("gc").status == 0
    assert leaks(embedded, "71234567") == [f"warehouse/orders/_delta_log/{0:020}.json"]  # which Delta forbids changing
    assert statistics(embedded) == [{"min.id": 1, "max.id": 1}]
    assert "pay" not in str(json.loads(embedded.ledger("SELECT controller FROM tables")[0][0])["outlines"][1])
    assert (embedded.ids(), list(embedded.signals())) == ({D1: [1]}, ["2024-03-01"])


def test_a_scrub_takes_values_out_of_repair_plans(embedded):
    stated = {"columns": {"day": "date", "id": "bigint", "pin": "bigint"}}
    embedded.contract(**stated)
    lines = "".join(f"{D1},{n},{'Zquinn' if n == 0 else n}\n" for n in range(60))
    assert embedded.wap("run", "orders", embedded.file("a.csv", f"day,id,pin\n{lines}")).status == 1
    embedded.wap("repair", "orders", "--by", "ann")
    assert "Zquinn" in str(embedded.ledger("SELECT plan FROM decisions"))
    embedded.contract(**stated, sensitive=["pin"])
    assert embedded.wap("gc").status == 0
    assert leaks(embedded, "Zquinn") == []
    assert embedded.wap("explain", "orders", 1).status == 0
