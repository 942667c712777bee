"""Leaves the rows of erased keys out of a batch that is being staged, so that no resend brings them back."""

from dataclasses import replace

from wap.adapters.staging.purging import Purger, StagedFolder, swap
from wap.adapters.staging.sealed import open_folder
from wap.adapters.storage import store
from wap.core.errors import Unsupported
from wap.core.model.batch import Contents
from wap.core.model.erasure import ErasedKeys
from wap.core.model.partition import PartitionKey
from wap.core.schema_path import SchemaPath
from wap.gate.context import TableContext
from wap.gate.privacy.search import searching


def screened(ctx: TableContext, contents: Contents, keys: ErasedKeys) -> tuple[Contents, dict[PartitionKey, int]]:
    """Returns the contents without those rows, and how many each partition has lost."""
    if not keys:
        return contents, {}
    if isinstance(path := contents.folder, SchemaPath):
        raise Unsupported(
            f"Rows of {ctx.name} were erased, and wap cannot keep them out of a table that is published by name. "
            "Nothing was staged. Publish it from a Spark that lets wap open its files."
        )
    folder = StagedFolder.open(path, [file.path for file in store(path).files(path)])
    with searching(ctx, ctx.engine) as search:
        search = replace(search, keys=keys)
        hits = search.hits(search.grouped(folder.row_files()))
    if not hits:
        return contents, {}
    swap(folder, Purger(hits).rewrite(folder))
    left = open_folder(path)
    assert left is not None
    return replace(contents, staged=left.staged, rejected=left.rejected), folder.erased(hits)
