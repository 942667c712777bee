"""What an audit finds in the ledger, and how much it reads to find it."""

import random
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from tests.adapters.ledger.test_ledger import copy_as_of, ledger_engine
from tests.core.profile.series import day, days_of, key, sized
from wap.adapters.ledger import schema
from wap.adapters.ledger.database import Database
from wap.adapters.ledger.history import History, history_columns
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import place
from wap.core.profile.history import history_needed

START = datetime(2024, 1, 1, tzinfo=UTC)
LAYOUTS = {
    "days": key,
    "hours": lambda n: PartitionKey.of({"at": START + timedelta(hours=n)}),
    "days and regions": lambda n: key(n // 3, region="aÄb"[n % 3]),
    "days sent often": lambda n: key(n // 3),
    "no time": lambda n: PartitionKey.of({"shop": n % 2}),
    "no partitions": lambda n: PartitionKey(),
}


class Book:
    """A ledger that is written directly, as thousands of runs would take minutes."""

    def __init__(self, path):
        self.database = Database(sa.make_url(f"sqlite:///{path}"))
        self.history, self._number = History(self.database, "t"), 0

    def enter(self, keys, fates=None):
        """Each in an audit of its own, with the audit's number as its row count."""
        with self.database.writing("t") as connection:
            for each, fate in zip(keys, fates or ["published"] * len(keys), strict=True):
                self._number += 1
                for table, row in self._rows(each, fate):
                    connection.execute(table.insert(), row)

    def _rows(self, key_, fate):
        id_, at, profile = f"a{self._number}", START + timedelta(minutes=self._number), sized(self._number)
        table = "other" if fate == "of another table" else "t"
        named = {"id": id_, "table_name": table, "batch": id_}
        terms = {"terms": "", "engine": "", "parameters": {}}
        yield schema.audits, {**named, **terms, "audited_at": at, "shadow": fate == "shadowed"}
        verdict = {"verdict": "pass", "rows": 1, "quarantined": 0, "checks": [], "excluded": fate == "excluded"}
        stored = {"profile": profile.to_json(), **history_columns(table, key_, profile)}
        yield schema.verdicts, {"audit": id_, "partition_key": key_, **verdict, **stored}
        if fate != "shadowed":
            state = {"state": "fenced" if fate == "fenced" else "done", "one_off": False, "intended_at": at}
            yield schema.publications, {**named, **state, "sequence": self._number, "audit": id_}
            published = PartitionKey.of({"zone": "another"}) if fate == "held" else key_
            yield schema.published_partitions, {"publication": id_, "partition_key": published}

    def found(self, keys, batch=None):
        return [past.profile.rows for past in self.history.needed_for(keys, batch)]

    def steps_to_find(self, keys):
        """Of SQLite's virtual machine."""
        steps = []

        def count(connection, _):
            connection.set_progress_handler(lambda: steps.append(None), 10)

        sa.event.listen(sa.Engine, "connect", count)
        try:
            self.history.needed_for(keys, None)
        finally:
            sa.event.remove(sa.Engine, "connect", count)
        return len(steps)


@pytest.fixture
def book(tmp_path):
    return Book(tmp_path / "ledger.db")


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_index_finds_what_a_reading_of_every_entry_would(book, layout):
    chance = random.Random(0)
    keys = [layout(n) for n in (*range(1200), *chance.sample(range(1200), 200))]
    rare = ["excluded", "held", "fenced", "shadowed", "of another table"]
    fates = chance.choices(["published", *rare], [30] + [1] * len(rare), k=len(keys))
    book.enter(keys, fates)
    normal = [(n, each) for n, each in enumerate(keys, 1) if fates[n - 1] in ("published", "shadowed")]

    for numbers in ([1200], [0], [790, 800, 801]):
        judged = [layout(n) for n in numbers]
        assert book.found(judged) == [normal[i][0] for i in history_needed([each for _, each in normal], judged)]


@pytest.mark.parametrize("layout", ["days", "hours", "days and regions", "days sent often"])
def test_older_partitions_add_nothing_to_the_search(book, layout):
    keys = [LAYOUTS[layout](n) for n in range(3000)]
    book.enter(keys[1700:-1])
    young = book.steps_to_find(keys[-1:])
    book.enter(keys[:1700])
    assert 0 < book.steps_to_find(keys[-1:]) < 1.1 * young


def test_a_partitions_earlier_publication_counts_once_the_last_is_excluded(book):
    book.enter([key(0)] * 3, ["published", "published", "excluded"])
    assert book.found([key(1)]) == [2]
    assert [(entry.audit, entry.excluded) for entry in book.history.last_entered([key(0), key(1)])] == [("a3", True)]


def test_a_batch_that_tells_no_time_is_not_its_own_history(book):
    book.enter([PartitionKey()] * 3)
    assert book.found([PartitionKey()], batch="a2") == [1, 3]


def test_a_history_is_empty_until_a_partition_enters(book):
    book.enter([key(0)] * 2, ["held", "of another table"])
    assert book.history.is_empty()
    book.enter([key(0)], ["shadowed"])
    assert not book.history.is_empty()


def as_of_0002(path):
    older = path.with_name("older.db")
    copy_as_of("0002", *(sa.create_engine(f"sqlite:///{each}", poolclass=sa.NullPool) for each in (path, older)))
    older.replace(path)


def test_the_migration_places_each_verdict_as_an_audit_would(book, tmp_path):
    stated = [
        *({"ds": text} for text in ("2024-03-01", "2024/03/01/07", "2024-Q2", "2024-W02", "202403", "2024-13-01")),
        {"at": "2024-03-01T07:30:00+02:00", "city": "Köln"},
        {"a_month": "2024-03", "day": "2024-03-09", "due": "2024-04-01", "hr": 7},
        {"order_year": 2024, "orderMonth": 3, "shop": None},
        {"day": day(0), "hour": 25},
        {"store": 202403},
        {},
    ]
    keys = [PartitionKey.of(values) for values in stated]
    book.enter(keys)
    as_of_0002(tmp_path / "ledger.db")

    with Book(tmp_path / "ledger.db").database.reading() as connection:
        rows = connection.execute(schema.verdicts.select()).all()
    assert {row.partition_key: (row.table_name, row.series, row.moment) for row in rows} == {
        each: ("t", place(each).series, place(each).moment) for each in keys
    }


@pytest.mark.parametrize("age", ["an earlier schema", "traces of other metrics"])
def test_an_older_ledger_gives_the_same_findings(embedded, age):
    embedded.contract(columns=None, anomalies=True)
    embedded.send(days_of([1000 + number % 9 for number in range(30)]))
    (before,) = embedded.send(days_of([300], start=30))["partitions"]
    if age == "an earlier schema":
        as_of_0002(embedded.root / "warehouse/_wap/ledger.db")
    else:
        with ledger_engine(embedded).begin() as connection:
            connection.execute(schema.verdicts.update().values(trace=b"another stamp"))

    (after,) = embedded.send(days_of([300], start=30))["partitions"]
    assert after["verdict"] == "fail"
    assert after["checks"] == before["checks"]
