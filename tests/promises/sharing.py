"""A table that wap shares with Spark, changed by seeded steps and compared with a model of its rows."""

import random
import shutil
from collections import Counter
from datetime import date
from functools import reduce
from itertools import count

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from tests.delta_logs import Log
from tests.playground import D1, D2, D3, orders
from tests.spark_tables import SparkTable

DAYS = (D1, D2, D3)
_KINDS = (
    *("replace", "append", "merge", "rollback"),
    *("write", "optimize", "vacuum", "checkpoint", "clean_up", "wait", "alter"),
)
_SET = "SET TBLPROPERTIES ('delta.{}' = '{}')".format
# Files can still be linked after any of these.
_LIGHT = (
    _SET("checkpointInterval", 2),
    _SET("deletedFileRetentionDuration", "14 days"),
    _SET("logRetentionDuration", "5 WEEKS"),
    _SET("enableExpiredLogCleanup", "false"),
    _SET("dataSkippingNumIndexedCols", 1),
    _SET("checkpoint.writeStatsAsJson", "false"),
    _SET("feature.timestampNtz", "supported"),
    _SET("feature.vacuumProtocolCheck", "supported"),
    "ALTER COLUMN zip COMMENT 'postal'",
    "ALTER COLUMN amount FIRST",
    "ADD COLUMN note STRING",
)
_HEAVY = (
    _SET("enableChangeDataFeed", "true"),
    _SET("enableDeletionVectors", "true"),
    _SET("columnMapping.mode", "name"),
    _SET("checkpointPolicy", "v2"),
    _SET("enableRowTracking", "true"),
    _SET("enableTypeWidening", "true"),
    _SET("compatibility.symlinkFormatManifest.enabled", "true"),
    _SET("enableInCommitTimestamps", "true"),
    "ADD CONSTRAINT positive CHECK (id > 0)",
)
_ROWS = "SELECT day, id, CAST(amount AS INT) AS amount FROM {}"


class SharedTable:
    """With an even seed the table stays one that wap links into. With an odd one, Spark soon has to write it."""

    def __init__(self, play, seed):
        self.play, self.spark, self.log = play, SparkTable(play), Log(play.location())
        self.told, self.tally = [], Counter()
        self._random, self._numbers = random.Random(seed), count(1)
        self._rows = {day: {} for day in DAYS}  # the amount of each id
        self._past = {day: [{}] for day in DAYS}
        self._undo = {}  # the rows that a rollback must bring back, where the model can tell
        self._signalled, self._unsure, self._seen = set(), set(), 0
        self._has_note, self._is_partitioned = False, seed % 6 != 5
        self._alterations = self._random.sample(_LIGHT, len(_LIGHT))
        play.contract(key=["id"], key_scope="partition")
        if not self._is_partitioned:
            self.spark.create(layout="", checkpointInterval=3)
        self._send("replace", DAYS)
        self._alter_table(_SET("checkpointInterval", 3))
        if seed % 2:
            heavy = self._random.sample(_HEAVY, 3)
            if any("Vectors" in each or "Mapping" in each for each in heavy):  # Delta has no manifests for those
                heavy = [each for each in heavy if "symlink" not in each]
            self._alterations = [*self._alterations[:3], *heavy]
            self.alter()

    def round(self):
        """Takes each kind of action once. A step has up to three, so that wap also meets several unseen commits."""
        kinds = self._random.sample(_KINDS, len(_KINDS))
        while kinds:
            size = self._random.randint(1, 3)
            step, kinds = kinds[:size], kinds[size:]
            for kind in step:
                getattr(self, kind)()
            self.told.append("check")
            self.tally["steps"] += 1
            self.check()

    def replace(self):
        self._send("replace", self._random.sample(DAYS, self._random.randint(1, 2)))

    def append(self):
        self._send("append", self._random.sample(DAYS, self._random.randint(1, 2)))

    def merge(self):
        self._send("merge", self._random.sample(DAYS, self._random.randint(1, 2)))

    def rollback(self):
        day = self._random.choice(sorted(self._undo) or DAYS)
        self.told.append(f"rollback {day}")
        result = self._call("rollback", "orders", "--partition", f"day={day}")
        if result.status:  # rows that were only ever in the table's past go with a VACUUM or a clean-up
            assert (result.status, "vacuumed" in result.err, day in self._undo) == (2, True, False), result.err
            return
        found = _by_day(_by_delta_rs(self.play.location()))[day]
        if day in self._undo:
            assert found == self._undo.pop(day), f"{day} is not as it was before"
        else:
            assert found in self._past[day], f"{day} has rows that it never had"
            self._unsure.add(day)
        self._rows[day] = found

    def write(self):
        day, number = self._random.choice(DAYS), next(self._numbers)
        rows, known = self._rows[day], min(self._rows[day], default=None)
        kind = self._random.choice(["insert", "overwrite", *(["update", "delete"] if known else [])])
        values = f"(day, id, zip, amount) VALUES (DATE '{day}', {number}, '10001', 1)"
        statement, after = {
            "insert": (f"INSERT INTO {{}} {values}", rows | {number: 1}),
            "overwrite": (None, {number: 1}),
            "update": (f"UPDATE {{}} SET amount = {number} WHERE id = {known}", rows | {known: number}),
            "delete": (f"DELETE FROM {{}} WHERE id = {known}", {i: a for i, a in rows.items() if i != known}),
        }[kind]
        self.told.append(f"Spark: {kind} {day}")
        if statement:
            self.spark.sql(statement)
        else:
            writer = self.play.native(self._batch({day: after})).write.format("delta").mode("overwrite")
            writer.option("replaceWhere", f"day = '{day}'").save(str(self.play.location()))
        self._change(day, after)
        self._signalled.discard(day)
        self._unsure.discard(day)
        self._undo.pop(day, None)

    def optimize(self):
        self._sql("OPTIMIZE {}")

    def vacuum(self):
        self._sql("VACUUM {} RETAIN 0 HOURS")
        if not self._is_partitioned and self._seen < self.log.versions()[-1]:  # the rows to compare with may be gone
            self._doubt()

    def checkpoint(self):
        self.told.append("Spark: checkpoint")
        logs = self.play.session._jvm.org.apache.spark.sql.delta.DeltaLog
        logs.clearCache()
        logs.forTable(self.play.session._jsparkSession, str(self.play.location())).checkpoint()
        if self._seen < self.log.versions()[0]:  # the log no longer tells what has happened since wap last looked
            self._doubt()

    def clean_up(self):
        """Spark cleans up after a checkpoint, back to the last one that has expired."""
        self.checkpoint()
        self.wait(40)
        self._alter_table(f"SET TBLPROPERTIES ('cleaned' = '{next(self._numbers)}')")
        self.checkpoint()

    def wait(self, days=10):
        self.told.append(f"{days} days pass")
        self.log.age(days)

    def alter(self):
        change = self._alterations.pop() if self._alterations else _SET("checkpointInterval", 3)
        self._alter_table(change)
        self._has_note |= "note" in change

    def check(self):
        signals = {date.fromisoformat(day): signal for day, signal in self.play.signals().items()}
        assert signals.keys() - self._unsure == self._signalled - self._unsure, "other partitions have signals"
        self._signalled, self._unsure, self._seen = set(signals), set(), self.log.versions()[-1]
        self._undo = {day: rows for day, rows in self._undo.items() if day in signals}
        told = {str(day): (signal["version"], len(self._rows[day])) for day, signal in signals.items()}
        assert {day: (row["version"], row["rows"]) for day, row in self.play.mirrored().items()} == told

        # On a copy, Spark starts from the log and not from its cache, and its ALTER TABLE is no step of the story.
        copy = SparkTable(self.play, self.play.root / f"copy{next(self._numbers)}")
        shutil.copytree(self.play.location(), copy.path)
        assert _by_day(_by_delta_rs(copy.path)) == self._rows, "delta-rs reads other rows"
        assert _by_day(copy.sql(_ROWS).collect()) == self._rows, "Spark reads other rows"
        if signals:
            self._check_signals(copy, {day: signal["version"] for day, signal in signals.items()})
        copy.sql("ALTER TABLE {} ADD COLUMN probe INT")
        assert DeltaTable(copy.path).schema().fields[-1].name == "probe"
        shutil.rmtree(copy.path)

    def _check_signals(self, copy, versions):
        """Reads each partition in the ways of docs/reference/reading.md."""
        meant = {day: rows if day in versions else {} for day, rows in self._rows.items()}
        by_delta_rs = [row for day, at in versions.items() for row in _by_delta_rs(copy.path, at, day)]
        assert _by_day(by_delta_rs) == meant, "delta-rs reads other rows at the signals' versions"
        frames = [copy.sql(f"{_ROWS} VERSION AS OF {at} WHERE day = '{day}'") for day, at in versions.items()]
        by_spark = reduce(lambda some, more: some.unionAll(more), frames).collect()
        assert _by_day(by_spark) == meant, "Spark reads other rows at the signals' versions"
        by_wap = self.play.table().read().select("day", "id", "amount").collect()
        assert _by_day(by_wap) == meant, "wap reads other rows"

    def _send(self, mode, days):
        amount = next(self._numbers)
        sent = {day: dict.fromkeys([next(self._numbers), next(self._numbers)], amount) for day in days}
        for day in (day for day in days if mode == "merge" and self._rows[day]):
            sent[day][max(self._rows[day])] = amount
        self.told.append(f"{mode} {', '.join(map(str, days))}")
        source = self.play.csv(self._batch(sent), f"{amount}.csv")
        declared = [word for day in days for word in ("--partition", f"day={day}")]
        result = self._call("run", "orders", source, "--mode", mode, *declared)
        assert result.status == 0, result.err + result.out
        for day, rows in sent.items():
            self._undo.pop(day, None)
            if day in self._signalled - self._unsure:
                self._undo[day] = self._rows[day]
            self._change(day, rows if mode == "replace" else self._rows[day] | rows)
        self._signalled.update(days)
        self._unsure.difference_update(days)

    def _call(self, *arguments):
        """Tries the embedded engine, and then Spark where the embedded one says so and has changed nothing."""
        before = self.log.versions()
        result = self.play.wap(*arguments, "--engine", "embedded")
        if needs_spark := result.status == 2 and "--engine spark" in result.err:
            assert self.log.versions() == before, "a refusal has changed the table"
            result = self.play.wap(*arguments, "--engine", "spark")
        self.tally["written by Spark" if needs_spark else "linked"] += result.status == 0
        return result

    def _batch(self, sent):
        rows = pa.concat_tables(orders({day: [id_]}, amount) for day in sent for id_, amount in sent[day].items())
        return rows.append_column("note", pa.repeat("x", len(rows))) if self._has_note else rows

    def _change(self, day, rows):
        self._rows[day] = rows
        self._past[day].append(rows)

    def _doubt(self):
        """From here on, wap may keep each signal or withdraw it."""
        self._unsure |= self._signalled
        self._undo.clear()

    def _alter_table(self, change):
        self._sql(f"ALTER TABLE {{}} {change}")

    def _sql(self, statement):
        self.told.append(f"Spark: {statement.format('t')}")
        self.spark.sql(statement)


def _by_delta_rs(path, version=None, day=None):
    sql = _ROWS.format("t") + (f" WHERE day = '{day}'" if day else "")
    rows = pa.table(QueryBuilder().register("t", DeltaTable(path, version=version)).execute(sql).read_all())
    return [tuple(row.values()) for row in rows.to_pylist()]


def _by_day(rows):
    found = {day: {} for day in DAYS}
    for day, id_, amount in rows:
        assert id_ not in found[day], f"the row {id_} is doubled"
        found[day][id_] = amount
    return found
