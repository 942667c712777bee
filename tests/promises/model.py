"""What the promises allow. It follows the table commit by commit, and shares no code with wap."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow.parquet as pq


class Row(NamedTuple):
    id: int
    amount: int
    source: str


@dataclass
class Sent:
    mode: str
    rows: dict  # by day
    overridden: set = field(default_factory=set)  # the days that somebody has asked to override


@dataclass
class Layer:
    """One publication of one day."""

    publication: str
    batch: str
    position: int
    before: Counter
    after: Counter


class Model:
    def __init__(self, play, table):
        self._play, self._table, self._version, self._files = play, table, -1, {}
        self.sent = {}
        self.rows = defaultdict(Counter)  # by day
        self.vouched = {}  # by day, the version from which it is safe
        self.layers = defaultdict(list)
        self.is_strict = True
        self._let_in = set()  # rows, by an override
        self.tally = Counter()

    def follow(self):
        """Checks each new commit against the state before it."""
        for commit in self._table.new_commits():
            before, self._version, touched = self.rows, commit.version, commit.touched
            self._apply(commit)
            if "wap.publication" in commit.tags:
                self._published(commit.tags["wap.publication"], before)
            elif "wap.fence" in commit.tags:
                self.tally["fence"] += 1
                assert not touched, "a fence changed rows"
            else:
                self.tally["outside" if touched else "compaction"] += 1
                self.vouched = {day: version for day, version in self.vouched.items() if day not in touched}
                # A table that is set back takes an earlier number.
                self.vouched = {day: min(version, commit.version) for day, version in self.vouched.items()}

    def holds(self, batch, day):
        return not Counter(self.sent[batch].rows[day]) - self.rows[day]

    def _apply(self, commit):
        for path in commit.removed:
            self._files.pop(path, None)
        for path, day in commit.added.items():
            assert path.exists(), "a commit names a missing file"
            found = pq.ParquetFile(path).read(list(Row._fields)).to_pylist()
            self._files[path] = day, Counter(Row(**row) for row in found)
        self.rows = defaultdict(Counter)
        for day, rows in self._files.values():
            self.rows[day] += rows

    def _published(self, id_, before):
        # Only what was meant comes from the ledger. Whether it was allowed, and done, is judged here.
        ((mode, batch, position),) = self._play.ledger(
            f"SELECT mode, batch, position FROM publications WHERE id = '{id_}'"
        )
        named = (
            f"SELECT partition_key ->> 'day', restores, unvouched FROM published_partitions WHERE publication = '{id_}'"
        )
        changes = self._play.ledger(named)
        self.tally[mode] += 1
        for day in {*before, *self.rows} - {day for day, _, _ in changes}:
            assert before[day] == self.rows[day], "a publication changed another partition"
        for day, restores, unvouched in changes:
            if mode == "rollback":
                self._rolled_back(day, restores, unvouched)
                continue
            old, new = before[day], self.rows[day]
            self._require_mode(mode, batch, position, day, old, new)
            if batch in self.sent and day in self.sent[batch].overridden:
                self._let_in.update(new)
            elif self.is_strict:
                failing = {row for row in new if row.amount <= 0}
                assert failing <= self._let_in & set(old), "a row that does not pass was published"
            self.layers[day].append(Layer(id_, batch, position, old, new))
            self.vouched[day] = self._version

    def _require_mode(self, mode, batch, position, day, old, new):
        if mode == "recheck":
            assert new == old, "a recheck changed rows"
            return
        own = Counter(self.sent[batch].rows[day])
        newer = [
            each for each in self.layers[day] if each.position > position and each.batch in self.sent.keys() - {batch}
        ]
        if mode == "replace":
            assert new == own, "a replacement left other rows than the batch's"
            assert not newer, "an older batch replaced a newer one"
        elif mode == "append":
            assert new == old + (own - old), "an append lost or doubled a row"
        else:
            ids = {row.id for row in own}
            assert {row.id for row in new} <= {row.id for row in old} | ids, "a merge made up a row"
            assert not Counter({row: n for row, n in old.items() if row.id not in ids}) - new, "a merge lost a row"
            assert not new - old - own, "a merge doubled a row"
            if not any(
                each.batch in self.sent.keys() - {batch}
                for each in self.layers[day]
                if self._is_newer(each.batch, batch)
            ):
                assert not own - new, "a merge left a row out"

    def _is_newer(self, batch, than):
        positions = dict(self._play.ledger("SELECT id, position FROM batches"))
        return positions[batch] > positions[than]

    def _rolled_back(self, day, restores, unvouched):
        layers, undone = self.layers[day], None
        while layers and layers[-1].publication != restores:
            undone = layers.pop()
        expected = undone.before if unvouched else layers[-1].after if layers else Counter()
        assert self.rows[day] == expected, "a rollback brought back other rows than were there"
        self.vouched.pop(day, None)
        if layers and not unvouched:
            self.vouched[day] = self._version
