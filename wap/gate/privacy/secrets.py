"""Finds out what a table's sensitive values look like, and keeps them out of what a call writes or raises."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from wap.adapters.sources.model import Source, Stream
from wap.adapters.storage.heads import staged_heads
from wap.adapters.storage.statistics import with_bounds
from wap.core.checks.scope import hidden_columns
from wap.core.errors import NoPartition, UsageError, WapError
from wap.core.model.batch import Contents, Rows, StagedRows
from wap.core.model.publication import CommitChanges
from wap.core.privacy.secrets import Secrets
from wap.core.sql.relations import Frame, TableVersion
from wap.gate.context import TableContext


def secrets_of(ctx: TableContext, rows: Rows | None = None) -> Secrets:
    """Returns a detector of sensitive values. It reads rows only once asked, and only if a column is sensitive."""

    def sent() -> list[pa.Table]:
        return staged_heads(rows) if isinstance(rows, StagedRows) else []

    return Secrets(ctx.contract.sensitive, lambda: table.heads() if (table := ctx.snapshot()) else [], sent)


def with_statistics(ctx: TableContext, changes: CommitChanges) -> CommitChanges:
    """Gives the files that are to be published the least and greatest values that the table's log may hold."""
    withheld, secrets = hidden_columns(ctx.contract, changes.rows.schema), secrets_of(ctx, changes.rows)
    rows = with_bounds(changes.rows, lambda name, value: name not in withheld and not secrets.is_stray(name, value))
    return replace(changes, rows=rows, sensitive=ctx.contract.sensitive)


def stage_masking_errors(ctx: TableContext, source: Source, stage: Callable[[Source], Contents]) -> Contents:
    """Stages a source whose columns may not be where they belong.

    It masks the values that an error quotes, and refuses a sensitive value as the name of a column or a partition.
    """
    secrets = secrets_of(ctx)

    def opened(folder: Path) -> Stream | Frame | TableVersion:
        rows = source.open(folder)
        for kind in filter(None, map(secrets.personal_kind, rows.schema.names)):
            raise UsageError(
                f"A column of {source.description} is named with {kind.name}, and {ctx.name} has sensitive "
                "columns. Nothing was staged. Check that the source has its header."
            )
        return rows

    try:
        contents = stage(replace(source, open=opened) if secrets else source)
    except WapError as error:
        if (message := secrets.redacted_error(str(error))) == str(error):
            raise
        error.args = (message,)
        raise error from None
    _require_open_partitions(secrets_of(ctx, contents.staged), contents)
    return contents


def _require_open_partitions(secrets: Secrets, contents: Contents) -> None:
    for name in contents.staged.partition_by if secrets else ():
        sent = {dict(key.parts)[name] for key in contents.keys}
        for kind in filter(None, {secrets.personal_kind(value) for value in sent}):
            usual = secrets.published_values(name) or sent
            if kind in secrets.kinds and not all(secrets.personal_kind(value) == kind for value in usual):
                raise NoPartition(
                    f"{name} is {kind.name} in some rows, like a sensitive column, and a partition's name cannot be "
                    "hidden. Nothing was staged. Check that the source has its columns in the right places."
                )
