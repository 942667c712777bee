"""A sender's ordinary days: reruns, corrections, growing folders, moved keys, rollbacks and a mislaid ledger.

After every step the table must hold what `Meaning` says was meant. wap may hold or refuse what is in doubt, but
nothing that is plainly fine. For a long run: python -m tests.promises.sender --steps 100000
"""

import argparse
import gc
import json
import logging
import random
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wap
from tests.iceberg import Iceberg
from tests.playground import Playground
from tests.promises.faults import Crash, Faults
from tests.promises.meaning import Delivery, Meaning, Sale, sales_in
from tests.promises.tables import table_of

DAYS, COUNTRIES = ("2024-03-01", "2024-03-02", "2024-03-03"), ("DE", "FR", "US")
WORLDS = [
    {"mode": "replace", "partition_by": ["day", "country"], "replace_by": ["day"]},
    {"mode": "append", "partition_by": ["day"]},
    {"mode": "merge", "partition_by": ["day"], "key": ["id"], "key_scope": "table"},
    {"mode": "replace", "partition_by": ["day", "country"]},
    {"mode": "append", "partition_by": ["day"]},
    {"mode": "merge", "partition_by": ["day"], "key": ["id"]},
    {"mode": "merge", "partition_by": ["day"], "key": ["id"], "key_scope": "partition"},
]
_COLUMNS = {"day": "string", "country": "string", "id": "bigint", "amount": "bigint"}
_DOWNSTREAM = {"gold": "orders", "board": "gold"}
_STORY_STEPS = 50  # of a long run; later steps would only be slower, as the table's log grows


class NothingToDo(Exception):
    """The step has nothing to act on, and does not count."""


class Sender:
    def __init__(self, play, monkeypatch, seed):
        self._play, self._random, self._numbers = play, random.Random(seed), count(1)
        self._world, self._faults = WORLDS[seed % len(WORLDS)], Faults(monkeypatch)
        self._suffix = ".csv" if seed % 4 == 1 else ".parquet"
        self._mode, self._is_strict = self._world["mode"], True
        moves = self._mode == "merge" and self._world.get("key_scope") != "partition"
        self.meaning = Meaning(self._world["partition_by"], moves=moves, whole_days="replace_by" in self._world)
        self.told, self.tally = [], Counter()
        self._deliveries, self._folder, self._folder_name = [], [], "in"
        self._batches, self._orders = {}, {}  # by batch id: its deliveries, and when it was first sent
        self._waiting = set()  # the deliveries' partitions that were held
        self._undone = set()  # those that were rolled back
        self._signals, self._stored, self._version, self._files = {}, table_of(play), -1, {}
        self._built, self._stale = {table: {} for table in _DOWNSTREAM}, set()
        self._backup, self._mishaps, self._published = None, 0, set()
        adds = int(self._mode != "replace")
        self._steps = {
            **{self.send: 8, self.send_again: 6, self.correct: 8, self.write: 2, self.publish: 3, self.be_killed: 1},
            **{self.grow_folder: 4 * adds, self.run_folder: 2 * adds, self.replace_day: adds, self.send_copy: 2},
            **{self.reaudit: 2, self.discard: 1, self.roll_back: 5, self.build: 4, self.read: 3},
            **{self.back_up: 2, self.restore_ledger: 1.5, self.lose_ledger: 0.5},
        }
        self._write_contract()
        for table, upstream in _DOWNSTREAM.items():
            stated = {"partition_by": ["day"], "anomalies": False, "upstream": [upstream]}
            play.file(f"signal_tables/{table}.yml", json.dumps(stated))
        self._project = wap.open(play.root)

    def step(self):
        """Takes one step that calls wap."""
        while True:
            (step,) = self._random.choices(list(self._steps), list(self._steps.values()))
            self.told.append(step.__name__)
            with suppress(NothingToDo):
                step()
                break
            self.told.pop()
        self.tally[step.__name__] += 1
        for table, day in self._stale:
            assert (day,) not in self._signalled(table), f"{table} is signalled on {day}, and rests on a rollback"

    def send(self):
        forms = ["file", "file", "named", "frame"]
        delivery = self._deliver(self._new_sales(), self._random.choice(forms))
        self._run(delivery, is_fine=self._is_fine(delivery))

    def send_again(self):
        """A frame with no id is a retry only where its rows can tell: in an append that was not replaced."""
        if not (known := [each for each in self._deliveries[-6:] if each.form != "frame" or self._can_tell(each)]):
            raise NothingToDo
        delivery = self._random.choice(known)
        is_in = all(self._is_in(delivery, key) for key in self.meaning.keys(delivery))
        self._run(
            delivery, is_fine=is_in and delivery.form != "frame" and self._is_clean(delivery) and not self._mishaps
        )

    def correct(self):
        """Mends the bad rows of a file that is held, in place, or leaves them out of another file."""
        files = [each for each in self._deliveries[-6:] if each.form == "file" and not self._is_clean(each)]
        bad = {each: {self.meaning.key(sale) for sale in each.sales if sale.amount < 0} for each in files}
        held = [e for e in files if all((e, key) in self._waiting and not self._has_had(e, key) for key in bad[e])]
        if not held or self._mishaps:
            raise NothingToDo
        old = self._random.choice(held)
        if self._random.random() < 0.5:
            sales, name = [sale._replace(amount=abs(sale.amount)) for sale in old.sales], old.name
            self._deliveries.remove(old)
        else:
            sales, name = [sale for sale in old.sales if sale.amount > 0], None
        if not sales or any(each.sales == sales for each in self._deliveries):
            raise NothingToDo
        self._run(self._deliver(sales, "file", name))

    def send_copy(self):
        """Equal bytes under another name may be a copy or new rows, so they must not pass for published."""
        files = [each for each in self._deliveries[-6:] if each.form == "file" and self._mode == "append"]
        if (
            not (files := [f for f in files if all(self._is_in(f, key) for key in self.meaning.keys(f))])
            or self._mishaps
        ):
            raise NothingToDo
        source = self._play.root / self._random.choice(files).name
        with pytest.raises(wap.UsageError, match="very same bytes"):
            self._table.run(self._play.file(f"copy{next(self._numbers)}{self._suffix}", source.read_bytes()))
        self._settle([], [])

    def write(self):
        self._write(self._deliver(self._new_sales(), self._random.choice(["file", "named"])))

    def publish(self):
        if not self._batches:
            raise NothingToDo
        batch = self._random.choice(list(self._batches)[-5:])
        self.told.append(f"  {batch}")
        self._follow(self._call(lambda: self._table.publish(batch), may_refuse=self._mishaps))

    def be_killed(self):
        """The next writer may finish the publication, or not."""
        delivery = self._deliver(self._new_sales(), "file")
        batch = self._write(delivery)
        with suppress(Crash), self._faults.at(self._random.randint(1, 12), self._crash):
            self._table.publish(batch)
        with suppress(wap.UsageError):
            self._table.recheck()
        self._settle([], [(delivery, key, delivery.order) for key in self.meaning.keys(delivery)])

    def grow_folder(self):
        if len(self._folder) > 4:
            self._folder, self._folder_name = [], f"in{next(self._numbers)}"
        name = f"{self._folder_name}/{next(self._numbers)}{self._suffix}"
        is_settled = all(self._is_in(each, key) for each in self._folder for key in self.meaning.keys(each))
        self._folder.append(delivery := self._deliver(self._new_sales(), "folder", name))
        self._run_folder(is_fine=is_settled and self._is_fine(delivery) and not self._mishaps)

    def run_folder(self):
        if not self._folder:
            raise NothingToDo
        self._run_folder(is_fine=False)

    def replace_day(self):
        """A table that is added to has one of its days sent whole, less a row."""
        day = self._random.choice(DAYS)
        if not (sales := [sale for sale in sales_in(self.meaning.partitions) if sale.day == day][1:]):
            raise NothingToDo
        delivery = Delivery(f"day{next(self._numbers)}{self._suffix}", "replace", sales, "named")
        self._save(delivery)
        self._run(delivery)

    def reaudit(self):
        """The rule that held rows is dropped or brought back, and the held batches are audited again."""
        self._is_strict = not self._is_strict
        self._write_contract()
        self._follow(*self._table.reaudit())

    def discard(self):
        if not (held := [each for each in self._table.incidents() if each.batch]):
            raise NothingToDo
        self._table.discard(self._random.choice(held).batch, by="on-call", reason="given up")
        self._settle([], [])

    def roll_back(self):
        if not self._signals:
            raise NothingToDo
        key = self._random.choice(sorted(self._signals))
        had_rows = self.meaning.at(key).sales
        whole = dict(zip(self._world["partition_by"], key, strict=True))
        by_day = self._world.get("replace_by") or self._mode != "replace"
        named = self._random.choice(
            [{"batch": self._signals[key][1]}, {"partition": {"day": key[0]}}, {"partition": whole}]
        )
        if not by_day:  # with no replace_by, a rollback is of just what it names
            named = {"batch": self._signals[key][1]}
        self.told.append(f"  {named}")
        with suppress(wap.UsageError):
            self._table.rollback(**named)
        before, self._signals = self._signals, self._signalled("orders")
        had = {(each, key) for key in before for each in self.meaning.at(key).had}
        undone = {key: self.meaning.roll_back(key) for key in before if before[key] != self._signals.get(key)}
        assert self._sales() == sales_in(self.meaning.partitions), self._difference("a rollback left")
        self._undone |= {pair for pair in had if not self._has_had(*pair)}
        numbers = {key: {step.number for step in steps} for key, steps in undone.items()}
        for step in (step for steps in undone.values() for step in steps):
            assert all(step.number in numbers.get(each, ()) for each in step.together), "a rollback split a change"
        if "batch" in named and not self._mishaps and self._mode == "replace" and had_rows:
            assert key in undone, "the last batch was not rolled back"
        self.tally["rolled back"] += bool(undone)
        for table, days in self._built.items():
            for day, (total, used) in days.items():
                if total != self.meaning.total(day) and any(used & own for k, own in numbers.items() if k[0] == day):
                    self._stale.add((table, day))

    def build(self):
        """Sums a day of the table upstream."""
        table = self._random.choice(list(_DOWNSTREAM))
        upstream = _DOWNSTREAM[table]
        if not (days := sorted({key[0] for key in self._signalled(upstream)})):
            raise NothingToDo
        day = self._random.choice(days)
        self.told.append(f"  {table} {day}")
        try:
            total = sum(self._project.table(upstream).read(day=day)["amount"].to_pylist())
        except wap.NotSignalled:
            return
        rows = pa.table({"day": [day], "amount": [total]})
        assert self._call(lambda: self._project.table(table).run(rows)).passed, "a rebuilt day was held"
        used = {step.number for key, steps in self.meaning.steps.items() if key[0] == day for step in steps}
        self._built[table][day] = (total, used) if upstream == "orders" else self._built[upstream].get(day, (0, set()))
        self._stale.discard((table, day))
        assert (day,) in self._signalled(table), "a rebuilt day has no signal"

    def read(self):
        if not self._signals:
            raise NothingToDo
        with ThreadPoolExecutor(1) as consumer:  # what this thread reads counts as an input of what it next writes
            found = sorted(Sale(**row) for row in consumer.submit(self._table.read).result().to_pylist())
        meant = sales_in({key: self.meaning.at(key) for key in self._signals})
        assert found == meant, "what is read is not what was meant"

    def back_up(self):
        if not self._signals:
            raise NothingToDo
        self._table.signals()
        self._backup = self._ledger.read_bytes()

    def restore_ledger(self):
        if self._backup is None:
            raise NothingToDo
        self._mislay(self._backup)
        if self._random.random() < 0.6:
            self._table.recheck()
        self._settle([], [])

    def lose_ledger(self):
        if not self._signals:
            raise NothingToDo
        self._mislay(None)
        self._settle([], [])

    def _mislay(self, backup):
        self._ledger.unlink()
        if backup:
            self._ledger.write_bytes(backup)
        self._project, self._mishaps = wap.open(self._play.root), self._mishaps + 1
        for table in (name for name in ("orders", *_DOWNSTREAM) if self._play.version(name) is not None):
            if backup is None:
                with pytest.raises(wap.UsageError, match="wap adopt"):
                    self._project.table(table).recheck()
                self._project.table(table).adopt()
            self._project.table(table).signals()
        if backup is None:  # an adoption vouches for all as it stands
            self._backup, self._built, self._stale = None, {table: {} for table in _DOWNSTREAM}, set()
        self._signals = self._signalled("orders")
        self.meaning.forget_retries()
        # Of a merge that neither the table nor the ledger has had, nothing can tell when it was first sent.
        known = {id_ for (id_,) in self._play.ledger("SELECT id FROM batches")} | self._published
        for batch in self._batches.keys() - known:
            self._orders.pop(batch, None)
            for delivery in self._batches.pop(batch):
                delivery.order *= any(delivery in own for own in self._batches.values())

    def _run(self, delivery, *, is_fine=False):
        data, options = self._sending(delivery)
        report = self._call(lambda: self._table.run(data, **options), may_refuse=self._mishaps and not is_fine)
        if report:
            self._batches[report.batch] = [delivery]
            if delivery.form == "frame":  # each sending is a batch of its own, and keeps its place
                self._orders[report.batch] = delivery.order
            assert report.passed or not is_fine, f"what is plainly fine was held:\n{report}"
            sent = set(self.meaning.keys(delivery))
            assert sent <= {_key(partition) for partition in report.partitions}, "a partition is not in the report"
        self._follow(report)

    def _write(self, delivery):
        data, options = self._sending(delivery)
        self._batches[batch := self._table.write(data, **options)] = [delivery]
        return batch

    def _sending(self, delivery):
        if delivery.mode != "merge" or not delivery.order:
            delivery.order = next(self._numbers)
        self.told.append(f"  {delivery}")
        options = {"mode": delivery.mode, "batch_id": delivery.name if delivery.form == "named" else None}
        if delivery.mode == "replace":
            options["partition"] = {"day": sorted({sale.day for sale in delivery.sales})}
        frame = delivery.form == "frame" and pa.Table.from_pylist([sale._asdict() for sale in delivery.sales])
        return frame or self._play.root / delivery.name, options

    def _run_folder(self, *, is_fine):
        """Every file in it is meant, bar the partitions that are held or were given up."""
        self.told += [f"  {each}" for each in self._folder]
        was_undone = any(self._undone & {(each, key) for key in self.meaning.keys(each)} for each in self._folder)
        was_undone |= bool(self._mishaps and self.tally["rolled back"])  # a batch may then have taken all of its files
        report = self._call(lambda: self._table.run(self._play.root / self._folder_name), may_refuse=was_undone)
        if report is None:  # it has a file that was rolled back, so the sender starts another
            self._folder, self._folder_name = [], f"in{next(self._numbers)}"
            self._settle([], [])
            return
        assert report.passed or not is_fine, f"a folder's new file was held:\n{report}"
        self._batches[report.batch] = list(self._folder)
        now = next(self._numbers)
        self._orders[report.batch] = self._orders.get(report.batch, now) if self._mode == "merge" else now
        self._follow(report, whole_folder=True)

    def _follow(self, *reports, whole_folder=False):
        """Works out what the reports' batches mean, where they are not held."""
        musts, mays = [], []
        for report in filter(None, reports):
            self.told.append(f"  -> {report}")
            partitions = {_key(partition): partition for partition in report.partitions}
            for delivery in self._batches.get(report.batch, ()):
                is_folder = delivery.form == "folder"
                order = self._orders.get(report.batch, delivery.order)
                for key in self.meaning.keys(delivery):
                    item, partition = (delivery, key, order), partitions.get(key)
                    if partition and not partition.published:
                        assert partition.held or partition.superseded_by or partition.discarded, "rows were lost"
                        self._waiting.add((delivery, key))
                        is_stale = partition.superseded_by and not self._mishaps and not is_folder
                        if is_stale and not self._has_later_retry(key, order):
                            musts.append(item)  # which must then mean no change
                    elif is_folder and (self._is_given_up(delivery, key) or not whole_folder):
                        mays += [item] if partition else []
                    elif partition or is_folder:
                        assert not self._leaves_old_rows(delivery, key), "an old country stays: not what was meant"
                        musts.append(item)
        self._settle(musts, mays, [report.batch for report in reports if report])

    def _settle(self, musts, mays, batches=()):
        found, signals = self._sales(), self._signalled("orders")
        added = set(found) - set(sales_in(self.meaning.partitions))
        assert not (self._is_strict and any(sale.amount < 0 for sale in added)), "a bad row was published"
        mays = [item for item in mays if not self._has_had(*item[:2]) or item[0].mode == "replace"]
        for chosen in product((True, False), repeat=len(mays)):
            items = [*musts, *(item for item, taken in zip(mays, chosen, strict=True) if taken)]
            partitions, links = self.meaning.after(items)
            renewed = {key for key in signals if signals[key] != self._signals.get(key)}
            if sales_in(partitions) == found and all(item[1] in renewed for item in items[len(musts) :]):
                break
        else:
            self.meaning.partitions = self.meaning.after(musts)[0]
            raise AssertionError(self._difference("the table has"))
        new = {key: signals[key][1] for key in renewed if not signals[key][1].startswith(("recheck", "adopted"))}
        if len(set(batches)) > 1 and new:
            self._replay(items)
        else:
            self.meaning.publish(partitions, links, {key: (batch, self._mishaps) for key, batch in new.items()})
        self._signals = signals
        self._waiting -= {item[:2] for item in items if self._has_had(*item[:2])}
        self.tally["published"] += bool(new)
        self._published.update(new.values(), (step.batch[0] for own in self.meaning.steps.values() for step in own))
        unsignalled = {self.meaning.key(sale) for sale in found} - signals.keys()
        assert self._mishaps or not unsignalled, "published rows have no signal"

    def _replay(self, items):
        """One call has published several batches, so the ledger is asked for their order."""
        published = self._play.ledger(
            "SELECT id, batch, partition_key FROM publications JOIN published_partitions ON id = publication "
            f"WHERE table_name = 'orders' AND state = 'done' AND version > {self._last_version} ORDER BY sequence"
        )
        keys = defaultdict(dict)
        for id_, batch, key in published:
            keys[id_][self._key_of(key)] = batch
        for own in keys.values():
            deliveries = self._batches.get(batch := next(iter(own.values())), ())
            order = self._orders.get(batch)
            its = [item for item in items if item[0] in deliveries and item[1] in own and order in (None, item[2])]
            self.meaning.publish(*self.meaning.after(its), dict.fromkeys(own, (batch, self._mishaps)))

    def _call(self, call, *, may_refuse=False):
        try:
            return call()
        except wap.Held as held:
            self.tally["held"] += 1
            return held.report
        except wap.UsageError as error:
            if not may_refuse:
                raise
            self.told.append(f"  refused: {error}")
            self.tally["refused"] += 1
            return None

    def _new_sales(self):
        pick, sales = self._random, {}
        known = [sale.id for each in (*self._deliveries[-4:], *self._folder) for sale in each.sales]
        for day in pick.sample(DAYS, pick.choice([1, 1, 2])):
            for _ in range(pick.randint(1, 3)):
                is_update = self._mode == "merge" and known and pick.random() < 0.45
                id_, sign = pick.choice(known) if is_update else next(self._numbers), -1 if pick.random() < 0.08 else 1
                sales[id_] = Sale(day, pick.choice(COUNTRIES), id_, sign * next(self._numbers))
        return list(sales.values())

    def _deliver(self, sales, form, name=None):
        self._save(delivery := Delivery(name or f"{next(self._numbers)}{self._suffix}", self._mode, sales, form))
        self._deliveries += [delivery] if form != "folder" else []
        return delivery

    def _save(self, delivery):
        lines = (",".join(map(str, row)) + "\n" for row in [Sale._fields, *delivery.sales])
        path = self._play.file(delivery.name, "".join(lines))
        if self._suffix == ".parquet":
            pq.write_table(pa.Table.from_pylist([sale._asdict() for sale in delivery.sales]), path)

    def _is_clean(self, delivery):
        return all(sale.amount > 0 for sale in delivery.sales)

    def _is_fine(self, delivery):
        """Tells whether a new delivery passes the rule, and leaves nothing to guess under this contract."""
        present, keys = sales_in(self.meaning.partitions), self.meaning.keys(delivery)
        if self._is_strict and not self._is_clean(delivery):
            return False
        if self._is_strict and self._mode != "replace" and any(sale.amount < 0 for sale in present):
            return False  # an older bad row may hold its partition
        if self._mode == "replace" and "replace_by" not in self._world:
            sent = Counter(map(self.meaning.key, delivery.sales))
            there = Counter(self.meaning.key(sale) for sale in present if sale.day in {key[0] for key in keys})
            return all(2 * sent[key] >= rows for key, rows in there.items())
        if self._mode == "merge" and "key_scope" not in self._world:
            return not any(old.id == new.id and old.day != new.day for old in present for new in delivery.sales)
        return True

    def _leaves_old_rows(self, delivery, key):
        """Tells whether a day is replaced now, with no `replace_by`, by a delivery that lacks one of its countries."""
        if self._mode != "replace" or "replace_by" in self._world or self._is_in(delivery, key):
            return False
        there = {self.meaning.key(sale) for sale in sales_in(self.meaning.partitions) if sale.day == key[0]}
        return bool(there - set(self.meaning.keys(delivery)))

    def _is_given_up(self, file, key):
        """Tells whether a folder's file was held there, replaced, or undone by a rollback that may be forgotten."""
        is_replaced = self.meaning.at(key).replaced_at > int(Path(file.name).stem)
        return (file, key) in self._waiting or is_replaced or (self._mishaps and (file, key) in self._undone)

    def _has_later_retry(self, key, order):
        """Tells whether rows that the partition has had were sent again later, though that retry was held."""
        day = [each for each in self.meaning.partitions if each[0] == key[0]] if "replace_by" in self._world else [key]
        return any(each.order > order for own in day for each in self.meaning.at(own).had)

    def _has_had(self, delivery, key):
        return delivery in self.meaning.at(key).had

    def _is_in(self, delivery, key):
        """Tells whether it was published there, and no other delivery has replaced the partition since."""
        here = self.meaning.at(key)
        orders = {here.sales.get(sale.id, (None, 0))[1] for sale in delivery.sales if self.meaning.key(sale) == key}
        if delivery.mode == "replace":
            own = (sale for sale in delivery.sales if self.meaning.key(sale) == key)
            return delivery in here.had and all(here.sales.get(sale.id, [None])[0] == sale for sale in own)
        first = [delivery.order] if delivery.mode == "merge" and delivery.order else []  # a newer one may have its keys
        return delivery in here.had and min([*orders, *first]) > here.replaced_at

    def _can_tell(self, frame):
        keys = self.meaning.keys(frame)
        return self._mode == "replace" or (
            self._mode == "append" and not any(self.meaning.at(key).replaced_at for key in keys)
        )

    def _sales(self):
        """Reads the table from its log and its files."""
        self._last_version = self._version
        for commit in self._stored.new_commits():
            self._version = commit.version
            for path in commit.removed:
                del self._files[path]
            for path in commit.added:
                self._files[path] = [Sale(**row) for row in pq.ParquetFile(path).read(use_threads=False).to_pylist()]
        return sorted(sale for sales in self._files.values() for sale in sales)

    def _signalled(self, table):
        query = f"SELECT partition_key, publication, batch FROM signals WHERE table_name = '{table}'"
        return {self._key_of(key): rest for key, *rest in self._play.ledger(query)} if self._ledger.exists() else {}

    def _key_of(self, text):
        return tuple(value for _, value in sorted(json.loads(text).items(), reverse=True))

    def _difference(self, what):
        found, meant = Counter(self._sales()), Counter(sales_in(self.meaning.partitions))
        return f"what {what} is not what was meant. Too many: {[*found - meant]}. Missing: {[*meant - found]}"

    def _write_contract(self):
        rules = {"positive": "amount > 0"} if self._is_strict else {}
        stated = {**self._world, **self._stored.contract, "columns": _COLUMNS, "anomalies": False, "rules": rules}
        self._play.file("signal_tables/orders.yml", json.dumps(stated))

    def _crash(self):
        raise Crash

    @property
    def _table(self):
        return self._project.table("orders")

    @property
    def _ledger(self):
        return self._play.root / "warehouse/_wap/ledger.db"


def _key(partition):
    return tuple(value for _, value in reversed(partition.key.parts))


def tell_story(root, seed, steps, project=Playground):
    """Takes the steps of one seed, and returns a count of what happened."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        sender = Sender(project(root), monkeypatch, seed)
        try:
            for _ in range(steps):
                sender.step()
        except BaseException as error:
            error.add_note("\n".join([f"seed {seed}, {WORLDS[seed % len(WORLDS)]}, after:", *sender.told]))
            raise
    return sender.tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--iceberg", dest="project", action="store_const", const=Iceberg, default=Playground)
    options, tally, failed = parser.parse_args(), Counter(), []
    logging.disable(logging.WARNING)
    gc.freeze()
    gc.set_threshold(20_000)
    for done, seed in enumerate(range(options.first_seed, options.first_seed + options.steps // _STORY_STEPS), 1):
        with tempfile.TemporaryDirectory() as folder:
            try:
                tally += tell_story(Path(folder), seed, _STORY_STEPS, options.project)
            except (Exception, pytest.fail.Exception):
                failed.append(seed)
                traceback.print_exc()
        print(f"{done * _STORY_STEPS:,} steps; seeds that failed: {failed}", flush=True)
    print(dict(tally.most_common()))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
