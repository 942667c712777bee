"""Puts faults into a copy of published partitions, to see which are caught, named and repaired."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from wap.adapters.staging.sealed import seal
from wap.adapters.storage.parquet import read_batches, write_partitions
from wap.core.errors import UsageError
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, StagedRows
from wap.core.model.incident import causes_of
from wap.core.model.partition import PartitionKey
from wap.core.model.timeline import in_time_order, place
from wap.core.sql.relations import BATCH, Query
from wap.core.sql.text import quote_all
from wap.features.diagnosis.diagnose import diagnose
from wap.features.drill.faults import FAULTS, Fault
from wap.features.drill.report import Drill, Exercise, has_strange_rows
from wap.features.drill.target import Target
from wap.features.recipes.apply import stage_repaired
from wap.features.repair.remedies import remedies_for
from wap.gate.audit.audit import trial_audit
from wap.gate.audit.in_place import TableRows, table_rows
from wap.gate.context import TableContext, scratch
from wap.gate.state.sync import sync_ledger
from wap.gate.validate import validate

log = logging.getLogger(__name__)
_MAX_TRIALS = 100
_MAX_CELLS = 20_000_000  # of a partition, which is damaged in this process's memory
_PARTITIONS = 28
_APART = 3  # one partition in this many is taken, so that each has real ones around it
_DamagedColumns = dict[PartitionKey, tuple[str, ...]]  # the columns that were damaged in each partition


def drill(ctx: TableContext, trials: int, seed: int, parameters: Mapping[str, Any]) -> Drill:
    """Tries each fault `trials` times. It stores nothing."""
    if not 1 <= trials <= _MAX_TRIALS or seed < 0:
        raise UsageError(f"Give --trials a number from 1 to {_MAX_TRIALS}, and --seed one from 0 up.")
    validate(ctx, parameters, on_engine=True)
    rows, keys, id_, is_young = _choose_partitions(ctx, _PARTITIONS)
    before = _predecessors(rows, keys)
    with scratch(ctx.staging) as folder:
        log.info("Copying %d partitions", len(keys))
        columns, tables = ", ".join(quote_all(rows.schema.names)), {BATCH: rows.relation({*keys, *before.values()})}
        ctx.engine.save(Query(f"SELECT {columns} FROM {BATCH}", tables), rows.schema, folder, rows.partition_by)
        copy = Contents(folder, seal(folder, rows.schema, rows.partition_by, {}), None, frozenset(keys))
        # Declared, and newer than any, so that it is judged as a first delivery and not as a replacement.
        stated = (ctx.name, id_, folder.name, "a drill", None, rows.schema, rows.partition_by, copy.declared)
        batch = Batch(*stated, 0, "drill", datetime.now(UTC), position=sys.maxsize)
        control = trial_audit(ctx, batch, copy.only(keys), parameters)
        sound = [key for key in keys if not control[key].held]
        runner = _FaultRunner(ctx, batch, copy, before, parameters, np.random.default_rng(seed))
        exercises, due = list[Exercise](), list(FAULTS * trials) if sound else []
        for start in range(0, len(due), len(sound) or 1):
            log.info("Trying faults %d to %d of %d", start + 1, min(start + len(sound), len(due)), len(due))
            shuffled = [sound[position] for position in runner.random.permutation(len(sound))]
            exercises += runner.exercise(dict(zip(shuffled, due[start:], strict=False)))
    held = tuple(key for key in keys if key not in sound)
    return Drill(ctx.name, seed, tuple(sound), held, tuple(exercises), is_young)


def _choose_partitions(ctx: TableContext, count: int) -> tuple[TableRows, list[PartitionKey], str, bool]:
    """Returns the table's rows, its latest normal partitions, and the batch to leave out of their history.

    It also tells whether they have too little history for most anomalies to hold them.
    """
    state = sync_ledger(ctx) if ctx.has_ledger else None
    if state is None or not state.signals:
        raise UsageError(f"{ctx.name} has nothing published to drill on. Run it, or: wap adopt {ctx.name}")
    rows, entered = table_rows(ctx, state.snapshot), ctx.ledger.history.entered()
    entries, id_ = {entry.key: entry for entry in entered}, entered[-1].batch if entered else ""
    small = (key for key in rows.files if rows.rows(key) * len(rows.schema) <= _MAX_CELLS)
    rows = rows.only(key for key in small if key in state.signals and key in entries and not entries[key].excluded)
    # A partition with no time in its key is judged against its own publications, less the last.
    keys = in_time_order(key for key in rows.files if place(key).moment or entries[key].batch == id_)
    if not keys:
        raise UsageError(f"{ctx.name} has no normal partition of up to {_MAX_CELLS:,} values, which a drill needs.")
    # Those of a series' first weeks would be judged as if it were still learning.
    needed, seen = ctx.contract.anomalies.min_history, Counter[PartitionKey]()
    mature = []
    for key in keys:
        seen[place(key).series] += 1
        mature += [key] * (seen[place(key).series] > needed)
    is_young = not mature and sum(place(each.key).series == place(keys[-1]).series for each in entered) <= needed
    return rows, in_time_order((mature or keys[-1:])[::-_APART][:count]), id_, is_young


def _predecessors(rows: TableRows, keys: Sequence[PartitionKey]) -> dict[PartitionKey, PartitionKey]:
    last: dict[PartitionKey, PartitionKey] = {}
    found = {}
    for key in in_time_order(rows.files):
        if key in keys and (series := place(key).series) in last:
            found[key] = last[series]
        last[place(key).series] = key
    return found


@dataclass(frozen=True)
class _FaultRunner:
    ctx: TableContext
    batch: Batch
    copy: Contents
    before: Mapping[PartitionKey, PartitionKey]
    parameters: Mapping[str, Any]
    random: np.random.Generator

    def exercise(self, faults: Mapping[PartitionKey, Fault]) -> Iterator[Exercise]:
        ctx, real, struck = self.ctx, self.copy.staged, _DamagedColumns()
        with scratch(self.copy.folder) as damaged:
            write_partitions(self._damaged(faults, struck), damaged, real.partition_by)
            if not struck:
                return
            staged = seal(damaged, real.schema, real.partition_by, {})
            contents = replace(self.copy, folder=damaged, staged=staged, declared=frozenset(struck))
            verdicts = trial_audit(ctx, self.batch, contents, self.parameters)
            stated = (ctx.name, self.batch.id, ctx.resolved.fingerprint, ctx.engine.name)
            audit = Audit("drill", *stated, self.batch.sent_at, self.parameters, verdicts)
            held = [key for key, verdict in verdicts.items() if verdict.held]
            causes = {key: causes_of(verdicts[key].checks) for key in held} | diagnose(ctx, contents, audit, held)
            found = remedies_for(ctx, self.batch, contents, audit, causes)
            recipes = {key: some[0].recipe for key, some in found.items() if some and not some[0].objection}
            with scratch(contents.folder) as folder:
                repaired = stage_repaired(ctx, contents, recipes, folder, {}).staged
                wrong = {k for k in recipes if has_strange_rows(_rows(repaired, k), _rows(real, k))}
        for key, columns in struck.items():
            cause = next(iter(causes.get(key, ())), None)
            yield Exercise(faults[key], key, columns, cause, recipes.get(key), key in wrong)

    def _damaged(self, faults: Mapping[PartitionKey, Fault], struck: _DamagedColumns) -> Iterator[pa.RecordBatch]:
        """Yields the damaged rows of each partition that its fault suits, and notes the partition in `struck`."""
        real = self.copy.staged
        for key, fault in faults.items():
            other = _rows(real, self.before[key]) if key in self.before else None
            if damage := next(fault.ways(Target(_rows(real, key), other, real.partition_by, self.random)), None):
                struck[key] = damage.columns
                yield from damage.rows.to_batches()


def _rows(staged: StagedRows, key: PartitionKey) -> pa.Table:
    """Reads a partition in the same order on both engines, so that a seed gives one result."""
    rows = pa.Table.from_batches(read_batches(staged.relation([key]).paths, staged.schema), staged.schema)
    return rows.sort_by([(f.name, "ascending") for f in staged.schema if not pa.types.is_nested(f.type)])
