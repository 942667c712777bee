"""Finds the rows that were made from upstream rows that have since been rolled back or lost their signal."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property

from wap.adapters.ledger.upstream import LastLoss
from wap.core.errors import UsageError
from wap.core.model.batch import Batch, Mode
from wap.core.model.losses import Loss, Timeline, Withdrawal
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.publication import PartitionVersion
from wap.core.model.report import Kind
from wap.core.model.timeline import period
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies, corresponds


@dataclass(frozen=True)
class Stale:
    """Why a batch's rows of one partition cannot be vouched for."""

    batch: str
    table: str  # with `key`, the partition whose rows were lost
    key: PartitionKey
    loss: Loss
    through: str | None = None  # the table that the batch was made from, where that is another

    def __str__(self) -> str:
        source = f"{self.key} of {self.table}" if self.key.parts else self.table
        through = f", through {self.through}" if self.through else ""
        return f"batch {self.batch} was made from {source}{through}, which {self.loss.what}"


@dataclass(frozen=True)
class _Read:
    """A moment at which a job may have read an upstream partition."""

    key: PartitionKey
    at: datetime
    version: int | None = None  # where it was read through wap


class Staleness:
    """Finds stale rows by the ledger as it stands. It caches what it reads, so make a new one after any change."""

    def __init__(self, ctx: TableContext) -> None:
        self._ctx, self._dependencies = ctx, Dependencies(ctx, ever=True)
        self._table = cache(lambda name: _Table(ctx.other(name)))
        self._sources = cache(self._dependencies.sources)

    @cached_property
    def sources(self) -> list[str]:
        """The tables that the rows are made from, at any remove."""
        return self._sources(self._ctx.name)

    @cached_property
    def losses(self) -> dict[str, LastLoss]:
        """The last loss of each source table. With none, nothing is stale."""
        return self._ctx.ledger.upstream.last_losses(self.sources) if self.sources else {}

    def suppose(self, table: str, coming: Sequence[PartitionVersion]) -> None:
        """Judges as if a table had these versions too, to foresee what a change would do. Call it before the rest."""
        self._table(table).coming = {each.key: each for each in coming}
        self.losses[table] = LastLoss(0, coming[0].at)

    def of_batch(self, batch: Batch, key: PartitionKey, keys: Collection[PartitionKey]) -> Stale | None:
        """Returns the latest loss beneath the rows that a batch has for `key`, which is one of its `keys`."""
        self._table(batch.table).keys_by_batch[batch.id] = keys
        return _latest(self._lost_beneath(batch, key, ()))

    def of_rows(self, table: str, versions: Sequence[PartitionVersion], path: Collection[str] = ()) -> Stale | None:
        """Returns the latest loss beneath a partition's versions. `path` has the tables already being judged."""
        own, accepted = self._table(table), None
        found: list[Stale] = []
        for entry in PartitionHistory(tuple(versions)).since_replacement:
            accepted = accepted or own.overridden_at(entry)
            if entry.mode is not Mode.RECHECK and (batch := own.batch(entry.batch)):
                lost = self._lost_beneath(batch, entry.key, path)
                found += (each for each in lost if accepted is None or each.loss.at > accepted)
            if own.left_no_earlier_row(entry):
                break
        return _latest(found)

    def _lost_beneath(self, batch: Batch, key: PartitionKey, path: Collection[str]) -> Iterator[Stale]:
        own, path = self._table(batch.table), (*path, batch.table)
        made = own.as_made(batch)
        for name in sorted({*own.declared, *made.provenance.inputs}.intersection(self.sources).difference(path)):
            parent = self._table(name)
            for read in self._reads(made, key, name):
                timeline = parent.timeline(read.key)
                at, version = read.at, read.version
                # A group's tables are made together, so each rests on what the others publish with it.
                if member := next((e for e in timeline.history if e.batch == made.group.get(name)), None):
                    at, version = member.at, None
                if (seen := timeline.as_of(at, version)) is None:
                    continue
                if loss := timeline.loss_of(seen, seen.at if version is not None else at):
                    yield Stale(batch.id, name, read.key, loss)
                elif self._last_loss(self._sources(name)) and (member or name not in made.group):
                    above = self.of_rows(name, timeline.live_at(seen), path)
                    yield from [replace(above, batch=batch.id, through=name)] if above else ()

    def _reads(self, batch: Batch, key: PartitionKey, name: str) -> Iterator[_Read]:
        """Yields the reads of table `name` that the batch's rows for `key` may rest on, and that could be lost."""
        parent, provenance = self._table(name), batch.provenance
        readings = [each for each in provenance.readings if each["table"] == name]
        moments = {datetime.fromisoformat(provenance.made_at or batch.sent_at.isoformat()), batch.sent_at}
        first = min(*moments, *(datetime.fromisoformat(each["at"]) for each in readings), batch.sent_at)
        above, here = self._last_loss(self._sources(name)), self._last_loss([name])
        if not (above or (here and here > first)):
            return
        suspects = parent.published if above and above > first else parent.ever_lost
        alike, found = suspects.corresponding(key), False
        for reading in readings:
            at, version = datetime.fromisoformat(reading["at"]), reading["version"]
            read = alike if reading["keys"] is None else [parent.key(text) for text in reading["keys"]]
            found |= reading["keys"] is None or any(corresponds(key, each) is not False for each in read)
            for each in (each for each in read if each in suspects.keys):
                # A job that asks for a partition, and writes none like it, has a window or a lag.
                if each in alike or (reading["named"] and not self._table(batch.table).has_like(batch.id, each)):
                    yield _Read(each, at, version)
        if not found:
            yield from (_Read(each, at) for each in alike for at in sorted(moments))

    def _last_loss(self, tables: Iterable[str]) -> datetime | None:
        return max((self.losses[name].at for name in tables if name in self.losses), default=None)


def _latest(found: Iterable[Stale]) -> Stale | None:
    return max(found, key=lambda each: each.loss.at, default=None)


class _Keys:
    """Partition keys, indexed by their days so that a backfill need not compare each with each."""

    def __init__(self, keys: Collection[PartitionKey]) -> None:
        self.keys, self._by_day = keys, defaultdict[int | None, list[PartitionKey]](list)
        for key in keys:
            days: list[int | None] = [*_days(key)]
            for day in days or [None]:
                self._by_day[day].append(key)

    def corresponding(self, key: PartitionKey) -> list[PartitionKey]:
        """Returns the keys of the same time and place as `key`, and those that do not say."""
        days = _days(key)
        near = {each for day in (*days, None) for each in self._by_day.get(day, ())} if days else self.keys
        return in_order(each for each in near if corresponds(key, each) is not False)


def _days(key: PartitionKey) -> Sequence[int]:
    span = period(key)
    return range(span[0].toordinal(), span[1].toordinal() + 1) if span else ()


class _Table:
    """One table's records, each read once."""

    def __init__(self, ctx: TableContext) -> None:
        self._ctx, self._ledger = ctx, ctx.ledger
        self.batch, self.key = cache(self._ledger.batches.find), cache(PartitionKey.from_json)
        self.timeline, self._written = cache(self._timeline), cache(self._keys_written)
        self.keys_by_batch: dict[str, Collection[PartitionKey]] = {}
        self.coming: dict[PartitionKey, PartitionVersion] = {}

    @cached_property
    def declared(self) -> Sequence[str]:
        with suppress(UsageError):  # a broken contract is reported when its own table is used
            return self._ctx.contract.upstream
        return ()

    @cached_property
    def published(self) -> _Keys:
        return _Keys(self._ledger.upstream.published_keys())

    @cached_property
    def ever_lost(self) -> _Keys:
        """The partitions that have ever been rolled back, been emptied or lost a signal."""
        return _Keys({*self._withdrawals, *self.coming, *self._ledger.upstream.published_keys(undone=True)})

    def as_made(self, batch: Batch) -> Batch:
        """Returns the batch as its job sent it, which for a repair is the one that was held."""
        while batch.repairs and (held := self.batch(batch.repairs)):
            batch = held
        return batch

    def has_like(self, batch: str, key: PartitionKey) -> bool:
        """Tells whether the batch has a partition that corresponds to another table's."""
        return bool(self._written(batch).corresponding(key))

    def overridden_at(self, entry: PartitionVersion) -> datetime | None:
        """Returns the time of the audit, if a person published these rows although it found them stale."""
        if entry.decided_by is None:
            return None
        audit = self._ledger.audits.get(entry.audit, [entry.key])
        return audit.at if any(each.kind is Kind.STALE_INPUT for each in audit.partitions[entry.key].checks) else None

    def left_no_earlier_row(self, entry: PartitionVersion) -> bool:
        """Tells whether a merge replaced every row, or an append came after a change from outside had deleted them."""
        if not (entry.mode is Mode.MERGE or (entry.mode is Mode.APPEND and entry.change.unvouched)):
            return False
        return self._ledger.audits.get(entry.audit, [entry.key]).kept(entry.key) == entry.change.rows

    @cached_property
    def _withdrawals(self) -> dict[PartitionKey, list[Withdrawal]]:
        found = defaultdict(list)
        for withdrawal in self._ledger.signals.withdrawals():
            found[withdrawal.key].append(withdrawal)
        return dict(found)

    @cached_property
    def _lost_rollbacks(self) -> list[datetime]:
        return self._ledger.recovered.rollbacks()

    def _timeline(self, key: PartitionKey) -> Timeline:
        history = self._ledger.versions.of([key]).get(key, [])
        history = [*history, self.coming[key]] if key in self.coming else history
        return Timeline(history, self._withdrawals.get(key, []), self._lost_rollbacks)

    def _keys_written(self, batch: str) -> _Keys:
        if batch in self.keys_by_batch:
            return _Keys(self.keys_by_batch[batch])
        audit = self._ledger.audits.latest(batch)
        return _Keys(audit.partitions.keys() if audit else ())
