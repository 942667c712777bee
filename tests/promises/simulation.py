"""Random calls on one table. Any of them may crash at any step, or be overtaken there by other calls."""

import json
import random
from collections import Counter
from contextlib import suppress
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq

import wap
from tests.promises.faults import Crash, Faults
from tests.promises.model import Model, Row, Sent
from tests.promises.tables import table_of

DAYS = ("2024-03-01", "2024-03-02", "2024-03-03")
_POINTS = 24  # more than any call has
_SCHEMA = pa.schema({"day": pa.string(), "id": pa.int64(), "amount": pa.int64(), "source": pa.string()})


def as_table(rows):
    return pa.Table.from_pylist([{"day": day, **row._asdict()} for day in rows for row in rows[day]], _SCHEMA)


class Simulation:
    def __init__(self, play, monkeypatch, seed):
        self._play, self._random, self._ids = play, random.Random(seed), count(1)
        self.faults, self._outside = Faults(monkeypatch), table_of(play)
        self.model = Model(play, self._outside)
        # A key would turn a doubled row into a hold, so half of the runs have none.
        self._modes = ["replace", "append", "append", *["merge"] * (seed % 2)]
        self._depth, self._disturbed, self.told = 0, False, []
        self._calls = {
            **{self.send: 8, self.resend: 4, self.write: 1, self.publish: 2, self.override: 2, self.roll_back: 3},
            **{self.recheck: 1, self.collect: 1, self.compact: 1, self.change_outside: 2, self.change_contract: 1},
        }
        self._write_contract()
        self.send()

    def step(self):
        self._disturbed = False
        self._call(self._pick())
        self.check()

    def finish(self):
        """Repeats each append, as its owner would. None may then be missing without a reason."""
        self._disturbed = False
        for batch in [batch for batch, sent in self.model.sent.items() if sent.mode == "append"][-6:]:
            self._run(batch)
        self.check()

    def check(self):
        model, table = self.model, self._table
        model.follow()
        for day, version in self._play.ledger("SELECT partition_key ->> 'day', version FROM signals"):
            assert version <= self._outside.last_version, f"the signal of {day} came before its data"
        signals = {signal.key.parts[0][1]: (signal.version, signal.rows) for signal in table.signals()}
        # A signal may move on to any later version, as the partition has had the same rows since.
        due = {day: max(version, signals.get(day, [0])[0]) for day, version in model.vouched.items()}
        assert signals == {day: (version, model.rows[day].total()) for day, version in due.items()}, (
            "the signals are not those of the published data"
        )
        mirrored = {day: (row["version"], row["rows"]) for day, row in self._play.mirrored().items()}
        assert mirrored == signals, "the mirror differs from the signals"
        if signals:
            read = Counter((row.pop("day"), Row(**row)) for row in table.read().to_pylist())
            assert read == {(day, row): n for day in signals for row, n in model.rows[day].items()}, (
                "read gave other rows"
            )

    def send(self):
        self._run(self._new_batch())

    def resend(self):
        self._run(self._some_batch())

    def write(self):
        batch = self._new_batch()
        self._table.write(self._file(batch), batch_id=batch, mode=self.model.sent[batch].mode)

    def publish(self):
        with suppress(wap.UsageError):  # its write crashed, or gc took it
            self._require_true(self._table.publish(self._some_batch()))

    def override(self):
        if incidents := [each for each in self._table.incidents() if each.batch in self.model.sent]:
            incident = self._random.choice(incidents)
            ((_, day),) = incident.key.parts
            self.model.sent[incident.batch].overridden.add(day)
            with suppress(wap.UsageError):
                self._table.override(incident.batch, partition={"day": day}, by="on-call", reason="simulated")

    def roll_back(self):
        named = (
            {"batch": self._some_batch()} if self._random.random() < 0.4 else {"partition": {"day": self._some_day()}}
        )
        with suppress(wap.UsageError):
            self._table.rollback(**named)

    def recheck(self):
        with suppress(wap.UsageError):
            self._table.recheck() if self._random.random() < 0.6 else self._table.complete(
                partition={"day": self._some_day()}
            )

    def collect(self):
        wap.open(self._play.root).gc(retention="0")

    def compact(self):
        if self._outside.has_columns():
            self._outside.compact()
            self.model.follow()
            if not self._depth and self._random.random() < 0.5:
                self._outside.vacuum()

    def change_outside(self):
        if not self._outside.has_columns():
            return
        day, kind = self._some_day(), self._random.randrange(3)
        if kind == 0:
            self._outside.append(as_table({day: [Row(next(self._ids), self._random.choice([1, -1]), "outside")]}))
        elif kind == 1:
            self._outside.delete(day, [row.id for row in self.model.rows[day] if row.id % 2 == 0])
        else:
            self._outside.step_back()

    def change_contract(self):
        """Any edit ends the audits made before it. The rule itself changes only between calls."""
        self.model.follow()
        self.model.is_strict ^= not self._depth and self._random.random() < 0.5
        self._write_contract()

    def _pick(self):
        (call,) = self._random.choices(list(self._calls), list(self._calls.values()))
        return call

    def _call(self, call):
        fault = self._random.choices([None, self._crash, self._overtake], [3, 3, 4 - 2 * self._depth])[0]
        point = "before commit" if self._random.random() < 0.4 else self._random.randint(1, _POINTS)
        self.told.append(f"{'  ' * self._depth}{call.__name__} {f'{fault.__name__} {point}' if fault else ''}")
        with suppress(Crash), self.faults.at(point if fault else None, fault):
            call()
        self.model.follow()

    def _crash(self):
        raise Crash

    def _overtake(self):
        self._depth, self._disturbed = self._depth + 1, True
        try:
            if self._random.random() < 0.4:  # so that the next call has to fence this one off
                self._call(self.change_contract)
            for _ in range(self._random.randint(1, 2)):
                self._call(self._pick())
        finally:
            self._depth -= 1

    def _run(self, batch):
        self.told.append(f"{'  ' * self._depth}  {batch} {self.model.sent[batch]}")
        try:
            report = self._table.run(self._file(batch), batch_id=batch, mode=self.model.sent[batch].mode)
        except wap.Held as held:
            report = held.report
        self._require_true(report)

    def _require_true(self, report):
        """What a call that nothing overtook says of itself."""
        self.model.follow()
        sent = self.model.sent[report.batch]
        for partition in () if self._disturbed else report.partitions:
            day = partition.key.parts[0][1]
            assert partition.published or partition.held or partition.superseded_by, "rows that passed were lost"
            later_merge = (
                "merge" in self._modes
                and self.model.layers[day][-1:]
                and self.model.layers[day][-1].batch != report.batch
            )
            if partition.published and sent.mode != "merge" and not later_merge:
                assert self.model.holds(report.batch, day), "it reports rows as published that are not there"

    def _new_batch(self):
        random_, batch, mode = self._random, f"b{len(self.model.sent)}", self._random.choice(self._modes)
        rows = {}
        for day in sorted(random_.sample(DAYS, random_.randint(1, 2))):
            known = sorted({row.id for row in self.model.rows[day]})[:1] if mode == "merge" else []
            ids = [*known, *(next(self._ids) for _ in range(random_.randint(2, 4)))]
            rows[day] = [Row(id_, -1 if random_.random() < 0.06 else 1, batch) for id_ in ids]
        self.model.sent[batch] = Sent(mode, rows)
        pq.write_table(as_table(rows), self._file(batch))
        return batch

    def _some_batch(self):
        return self._random.choice(list(self.model.sent)[-4:])

    def _some_day(self):
        return self._random.choice(DAYS)

    def _file(self, batch):
        return self._play.root / f"{batch}.parquet"

    def _write_contract(self):
        rules = {"positive": "amount > 0"} if self.model.is_strict else {}
        stated = {"partition_by": ["day"], "anomalies": False, "rules": rules, "key": ["id"] * ("merge" in self._modes)}
        stated |= self._outside.contract
        self._play.file("signal_tables/orders.yml", f"{json.dumps(stated)}\n# edit {next(self._ids)}\n")

    @property
    def _table(self):
        return self._play.table()
