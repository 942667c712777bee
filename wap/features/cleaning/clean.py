"""Finds the errors in a source, the best recipe for them, and the rows that it gives. Nothing is published."""

import json
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wap.adapters.sources import open_source
from wap.adapters.sources.model import Source, Stream
from wap.adapters.sources.saving import TABLE_WRITERS, require_apart, saver
from wap.core.contract import files
from wap.core.contract.model import Contract
from wap.core.contract.project import RECIPES, ResolvedContract
from wap.core.errors import UsageError, did_you_mean
from wap.core.location import Location
from wap.core.model.batch import Contents
from wap.core.model.partition import Selection
from wap.features.cleaning.detection import Findings, detect
from wap.features.cleaning.labels import Label, StatedLabels, read_labels
from wap.features.cleaning.outcome import Cleaning
from wap.features.cleaning.reader import RecipeReader
from wap.features.cleaning.search import choose
from wap.features.recipes.apply import trace_recipe
from wap.features.recipes.transform import stated_recipe
from wap.gate.context import TableContext, scratch
from wap.gate.write.intake import expected_columns
from wap.gate.write.stage import Staging
from wap.recipe import Recipe
from wap.recipe.draft import PLACE
from wap.recipe.intake import Intake
from wap.recipe.operation import Changes

log = logging.getLogger(__name__)
_ERROR_SCHEMA = pa.schema(
    {"row": pa.int64(), "column": pa.string(), "kind": pa.string(), "sure": pa.bool_()}
    | {"value": pa.string(), "by": pa.list_(pa.string())}
)


@dataclass(frozen=True)
class CleanOutputs:
    """The files that the caller wants written."""

    out: Path | None = None
    errors: Path | None = None
    save: bool = False
    force: bool = False  # replace another recipe


def best_recipe(ctx: TableContext, raw: Contents, columns: Collection[str] | None = None) -> Recipe:
    """Returns the best recipe with its notes, only for `columns` if they are given. It stores nothing."""
    if not raw.total_rows:
        return Recipe()
    return _choose_and_count(ctx, raw, detect(RecipeReader(ctx, raw, Recipe()).sample(), ctx.resolved), columns)


def clean(
    ctx: TableContext,
    data: Any,
    partition: Mapping[str, object] | None,
    outputs: CleanOutputs,
    stated_labels: StatedLabels | None = None,
) -> Cleaning:
    _require_own_files(data, stated_labels, [path for path in (outputs.out, outputs.errors) if path])
    labels = [] if stated_labels is None else read_labels(stated_labels)
    write_rows, write_errors = (path and saver(path, TABLE_WRITERS) for path in (outputs.out, outputs.errors))
    path, named = ctx.layout.recipe_path(ctx.name), ctx.contract.recipe
    stands = named is not None and ctx.layout.recipe_path(named) == path
    ctx = _without_broken_recipe(ctx) if outputs.save and stands else ctx
    expected = expected_columns(ctx, ctx.snapshot())
    declared = Selection.of(partition, ctx.contract.partition_by)
    source = _with_row_numbers(open_source(data, expected, ctx.layout.locate))
    with scratch(None if ctx.engine.is_local() else ctx.staging) as folder:
        raw = Staging(ctx.engine, expected, declared, folder / "raw").stage(source, {})
        if not raw.total_rows:
            raise UsageError(f"There are no rows in {source.description}, so there is nothing to clean.")
        reader = RecipeReader(ctx, raw, Recipe())
        _require_kept_columns(ctx.contract, reader.draft.schema.names)
        _require_labelled_rows(labels, raw, source.description)
        log.info("Looking for errors")
        findings = detect(reader.sample({label.row for label in labels}), ctx.resolved, labels)
        done = Cleaning(ctx.name, _choose_and_count(ctx, raw, findings), findings.profile, reader.rows)
        if outputs.save:
            done = replace(done, saved=_save(ctx, done.recipe, force=outputs.force), stands=stands)
        if write_errors:
            write_errors(
                pa.RecordBatchReader.from_batches(
                    _ERROR_SCHEMA, _error_rows(reader, findings, ctx.resolved, labels, folder / "sent")
                )
            )
        if write_rows:
            log.info("Writing the rows")
            rows, uncast = RecipeReader(ctx, raw, done.recipe).result(folder / "cleaned")
            done = replace(done, out=outputs.out, written=write_rows(rows), uncast=uncast)
    return done


def _choose_and_count(
    ctx: TableContext, raw: Contents, findings: Findings, columns: Collection[str] | None = None
) -> Recipe:
    log.info("Searching for the best recipe")
    if not (recipe := choose(findings, columns)):
        return recipe
    log.info("Running its steps on all rows")
    rows, traces = raw.total_rows, trace_recipe(ctx, raw, recipe).values()
    counted = ((step, sum(trace[n].touched for trace in traces)) for n, step in enumerate(recipe))
    return Recipe(tuple(step.model_copy(update={"changes": Changes(rows=n, of=rows)}) for step, n in counted if n))


def _with_row_numbers(source: Source) -> Source:
    """Numbers a source's rows, as staging splits them by partition and by whether they cast."""

    def numbered(stream: Stream) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in stream.batches:
            yield batch.append_column(PLACE, pa.array(np.arange(start, start := start + len(batch))))

    def open_(kept: Path) -> Any:
        if not isinstance(rows := source.open(kept), Stream):
            return rows  # a DataFrame or a Delta table has no order of its own
        return replace(rows, schema=rows.schema.append(pa.field(PLACE, pa.int64())), batches=numbered(rows))

    return replace(source, open=open_)


def _error_rows(
    reader: RecipeReader, findings: Findings, resolved: ResolvedContract, labels: Sequence[Label], folder: Location
) -> Iterator[pa.RecordBatch]:
    is_whole = len(findings.profile.sample) == reader.rows
    others = (detect(chunk, resolved, labels).profile for chunk in reader.chunks(folder))
    for profile in [findings.profile] if is_whole else others:
        log.info("Listing the errors up to row %d", profile.sample.places[-1])
        yield from pa.Table.from_pylist(list(profile.listed()), _ERROR_SCHEMA).to_batches()


def _without_broken_recipe(ctx: TableContext) -> TableContext:
    """Returns a context without the standing recipe if that recipe, about to be replaced, is missing or broken."""
    try:
        stated_recipe(ctx)
    except UsageError:
        return ctx.with_contract(ctx.layout.resolve(ctx.name, with_recipe=False))
    return ctx


def _save(ctx: TableContext, found: Recipe, *, force: bool) -> Path:
    """Saves the recipe, behind the standing recipe's renames, under which the source was read."""
    recipe = Recipe((*Intake.of(stated_recipe(ctx)).mapping, *found))
    path = RECIPES / f"{ctx.name}.json"
    files.save(ctx.layout, {path: json.dumps(recipe.to_json(), indent=2, ensure_ascii=False) + "\n"}, force=force)
    return ctx.layout.root / path


def _require_own_files(data: Any, labels: StatedLabels | None, paths: Sequence[Path]) -> None:
    named = data if isinstance(data, list | tuple) else [data]
    if isinstance(labels, str | os.PathLike) and Path(labels).resolve() in {path.resolve() for path in paths}:
        raise UsageError(f"{os.fspath(labels)} has the labels, which would be lost. Name another file to write.")
    for path in paths:
        require_apart(path, (each for each in named if isinstance(each, str | os.PathLike)))
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("The rows and the errors cannot go to one file. Name two.")


def _require_labelled_rows(labels: Sequence[Label], raw: Contents, source: str) -> None:
    if labels and not any(PLACE in rows.schema.names for rows in (raw.staged, raw.rejected) if rows):
        raise UsageError(f"The rows of {source} have no order, so a label cannot name one. Save them to a file first.")
    if (last := max((label.row for label in labels), default=0)) > raw.total_rows:
        raise UsageError(f"A label is for row {last:,}, and {source} has only {raw.total_rows:,}. Mend the label.")


def _require_kept_columns(contract: Contract, names: Sequence[str]) -> None:
    """Refuses a name under `keep` that the source lacks, as the column that was meant would be unprotected."""
    for name in contract.keep:
        if name.lower() not in map(str.lower, names):
            hint = did_you_mean(name, names) or " Mend the contract."
            raise UsageError(f"The contract lists {name} under keep, and the source has no such column.{hint}")
