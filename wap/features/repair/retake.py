"""Takes a held batch in again from what it keeps of its source, as if that had been sent under another intake."""

from collections.abc import Mapping
from dataclasses import replace

from wap.adapters.sources.files import file_source
from wap.adapters.storage import store
from wap.core.errors import UsageError
from wap.core.location import Location
from wap.core.model.batch import INPUT, RAW, Batch, Contents
from wap.core.model.partition import Selection
from wap.core.sql.types import find_field, type_name
from wap.features.recipes.apply import stage_repaired
from wap.features.recipes.transform import RecipeTransform
from wap.gate.context import TableContext
from wap.gate.extensions import Ingested
from wap.gate.write.intake import expected_columns, ingest, raw_contents
from wap.gate.write.write import batch_contents
from wap.recipe import Cast, Operation, Recipe, Rename


def retake(
    ctx: TableContext, batch: Batch, transform: RecipeTransform, folder: Location, tags: Mapping[str, str]
) -> Ingested:
    """Stages the batch's rows under `transform`. Text is read again, as its names decide its types and formats."""
    raw = raw_contents(batch_contents(ctx, batch))
    if batch.provenance.cleaning and raw.folder.name != RAW:  # the recipe must not run on its own output
        raise UsageError(f"An erasure has removed the rows of batch {batch.id} as they came. Send them again.")
    kept = raw.folder / INPUT
    if not any(store(kept).files(kept)):  # typed rows are all in the batch
        renamed = dict.fromkeys(raw.keys, _renaming(ctx, raw, transform))
        return transform.apply(stage_repaired(ctx, raw, renamed, folder / RAW, tags), folder, tags)
    expected = expected_columns(ctx, ctx.snapshot(), transform)
    taken = ingest(ctx, file_source([kept], expected), expected, _one_valued(raw), folder, tags, transform)
    again = raw_contents(taken.contents)
    if {key: again.rows(key) for key in raw.keys} != {key: raw.rows(key) for key in raw.keys}:
        raise UsageError(
            f"Batch {batch.id} keeps only some of its files. Send them again, apart from Parquet and Avro ones."
        )
    emptied = {key for key in taken.contents.declared if not taken.contents.rows(key)}
    return replace(taken, contents=replace(taken.contents, declared=batch.declared | emptied))


def _one_valued(raw: Contents) -> Selection:
    """Selects the partition columns that have one value, which covers any that `--partition` filled in."""
    values = {name: {dict(key.parts)[name] for key in raw.keys} for name in raw.staged.partition_by}
    return Selection({name: tuple(texts) for name, texts in values.items() if len(texts) == 1})


def _renaming(ctx: TableContext, raw: Contents, transform: RecipeTransform) -> Recipe:
    schema, operations = raw.staged.schema, list[Operation]()
    expected = expected_columns(ctx, ctx.snapshot(), transform).among(schema.names)
    for field in schema:
        if not find_field(schema, name := expected.name(field.name)):
            operations.append(Rename(column=field.name, to=name))
            if (type_ := expected.type(name)) not in (None, field.type):
                operations.append(Cast(column=name, type=type_name(type_)))
    return Recipe(tuple(operations))
