"""Takes the rows that a merge replaces out of a partition's saved states, which makes the merge an append to them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wap.adapters.staging.carried import MetricState, SavedSample, SavedStates
from wap.core.checks.merging import EXTREMES, SUM, Fold, Repeats, State
from wap.core.checks.model import Aggregate, Metric
from wap.core.errors import CheckError
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.profile.sample import COPIES, HASHES, Draw, folded, sample_query, sampled_schema
from wap.core.sql.relations import BATCH
from wap.gate.audit.increments import MergingScanner
from wap.gate.state.compare import keys_in

Saved = Mapping[PartitionKey, SavedStates]


def after_merge(
    scanner: MergingScanner, saved: Saved, gone: StagedRows, come: StagedRows, metrics: Iterable[Metric]
) -> dict[PartitionKey, SavedStates]:
    """Returns the states without the rows that are `gone`. One that cannot be had exactly is left to be measured."""
    named = {scanner.name_of(each): each for each in metrics if isinstance(each, Aggregate) and each.merges}
    folds = [each for each in named.values() if _is_count(each) or each.merges in EXTREMES.values()]
    out = scanner.of(gone).measure(folds, list(saved))
    extremes = [each for each in folds if not _is_count(each)]
    into = scanner.of(come).measure(extremes, [key for key in saved if gone.rows(key)])
    found = {key: SavedStates(states.rows - gone.rows(key)) for key, states in saved.items()}
    for key, states in saved.items():
        for name, (rows, state) in states.tallies.items():
            if rows == states.rows and (metric := named.get(name)):
                left = _without(metric, state, out[key], into[key]) if gone.rows(key) else state
                found[key].tallies |= {} if left is None else {name: MetricState(found[key].rows, left)}
    for key, with_text, halvings, sample in _samples_without(scanner, saved, gone):
        found[key].samples[with_text] = SavedSample(found[key].rows, halvings, sample)
    return {key: states.extended(come.files.get(key, ())) for key, states in found.items()}


def _is_count(metric: Aggregate) -> bool:
    return metric.merges is SUM and metric.empty == 0


def _without(metric: Aggregate, state: State, out: Mapping[Metric, Any], into: Mapping[Metric, Any]) -> State | None:
    if isinstance(metric.merges, Repeats):
        return None if state[0] else state  # fewer rows have no more repeats
    if metric not in out or any(isinstance(each.get(metric), CheckError) for each in (out, into)):
        return None
    if _is_count(metric):
        return (state[0] - out[metric],)
    fold = metric.merges
    assert isinstance(fold, Fold)

    def reaches(value: Any) -> bool:
        (both,) = fold.add(state, (value,))
        return value is not None and (both == value or (both != both and value != value))

    # An extreme stands unless it leaves with the old rows, and no new row has it.
    return None if reaches(out[metric]) and not reaches(into[metric]) else state


def _samples_without(
    scanner: MergingScanner, saved: Saved, gone: StagedRows
) -> Iterator[tuple[PartitionKey, bool, int, pa.Table]]:
    by_draw: dict[Draw, dict[PartitionKey, pa.Table]] = defaultdict(dict)
    for key, states in saved.items():
        for with_text, (rows, halvings, sample) in states.samples.items():
            by_draw[Draw(halvings, with_text)] |= {key: sample} if rows == states.rows else {}
    placing = [gone.schema.field(name) for name in gone.partition_by]
    schema = pa.schema([*placing, *sampled_schema(scanner.scope), *HASHES])
    for draw, samples in by_draw.items():
        drawn, places = schema.empty_table(), defaultdict(list)
        if keys := [key for key in samples if gone.rows(key)]:
            query = scanner.of(gone).query(sample_query(scanner.scope, {BATCH: draw}), keys)
            drawn = scanner.ctx.engine.fetch(query).rename_columns(schema.names).cast(schema)
        drawn = drawn.set_column(schema.get_field_index(COPIES), COPIES, pc.negate(drawn[COPIES]))
        for place, key in enumerate(keys_in(drawn, gone.schema, gone.partition_by)):
            places[key].append(place)
        for key, sample in samples.items():
            own = drawn.take(pa.array(places[key], pa.int64())).select(sample.column_names).cast(sample.schema)
            left = folded(pa.concat_tables([sample, own]))
            if not pc.any(pc.less(left[COPIES], 0)).as_py():
                yield key, draw.with_text, draw.halvings, left.filter(pc.greater(left[COPIES], 0))
