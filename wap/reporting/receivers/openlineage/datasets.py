"""Names tables and sources by OpenLineage's conventions, so that other tools' lineage joins wap's."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from openlineage.client.event_v2 import InputDataset
from openlineage.client.facet_v2 import (
    DatasetFacet,
    base_subset_dataset,
    ownership_dataset,
    schema_dataset,
    symlinks_dataset,
)

from wap.adapters.storage.azure import with_account
from wap.core.errors import UnsetVariable, UsageError
from wap.core.location import AZURE, Location, ObjectPath, is_uri, locate
from wap.core.model.batch import Batch
from wap.core.model.partition import PartitionKey
from wap.core.sql.types import type_name
from wap.gate.context import TableContext
from wap.reporting.receivers.openlineage import PRODUCER

MAX_PARTITIONS = 1000  # about 80 kB of days; backends and their proxies often refuse a body of 1 MB
_NULL = "__HIVE_DEFAULT_PARTITION__"  # the client would drop a null


def table_name(ctx: TableContext, namespace: str) -> tuple[str, str]:
    """Names a table by its location, as Spark's integration does. One in a catalog has none until it is published."""
    location = ctx.table.location
    return _named(location) if location else (namespace, str(ctx.table))


def table_facets(ctx: TableContext, namespace: str, schema: pa.Schema | None) -> dict[str, DatasetFacet]:
    facets: dict[str, DatasetFacet] = {}
    if schema:
        fields = [schema_dataset.SchemaDatasetFacetFields(field.name, type_name(field.type)) for field in schema]
        facets["schema"] = schema_dataset.SchemaDatasetFacet(fields, producer=PRODUCER)
    if owner := ctx.contract.owner:
        owners = [ownership_dataset.Owner(owner)]
        facets["ownership"] = ownership_dataset.OwnershipDatasetFacet(owners, producer=PRODUCER)
    if name := ctx.layout.catalog_name(ctx.contract):
        names = [symlinks_dataset.Identifier(namespace, name, "TABLE")]
        facets["symlinks"] = symlinks_dataset.SymlinksDatasetFacet(names, producer=PRODUCER)
    return facets


def subset(keys: Collection[PartitionKey]) -> base_subset_dataset.PartitionSubsetCondition | None:
    """Lists the partitions. Returns None if there are none, or too many, as a partial list would be untrue."""
    if len(keys) > MAX_PARTITIONS or not any(key.parts for key in keys):
        return None
    return base_subset_dataset.PartitionSubsetCondition(
        [base_subset_dataset.Partition({n: _NULL if v is None else v for n, v in key.parts}, str(key)) for key in keys]
    )


def upstream(ctx: TableContext, namespace: str, batch: Batch | None) -> list[InputDataset]:
    """Returns the batch's sources, and the tables that the contract refers to."""
    names = list(_sources(ctx, batch)) if batch else []
    for table in sorted(ctx.contract.tables_named - {ctx.name}):
        with suppress(UsageError):  # its contract is broken or gone, which must not hold up this table's events
            names.append(table_name(ctx.other(table), namespace))
    return [InputDataset(*name) for name in dict.fromkeys(names)]


def _sources(ctx: TableContext, batch: Batch) -> Iterator[tuple[str, str]]:
    """Parses the sources' names from the batch's description. Rows from memory have no digest, and no name."""
    for stated in re.sub(r"(, version \d+| and \d+ more)$", "", batch.source).split(", ") if batch.content else ():
        with suppress(UsageError):  # a comma in a URI has cut it short
            yield _named(_remote(ctx, stated) if is_uri(stated) else Path(stated))


def _remote(ctx: TableContext, uri: str) -> Location:
    try:
        return ctx.layout.locate(uri)
    except UnsetVariable:  # the store's keys, which a name does not need
        return locate(uri, Path())


def _named(location: Location) -> tuple[str, str]:
    if not isinstance(location, ObjectPath):
        return "file", str(location)
    if location.service == AZURE:
        with suppress(UsageError):  # its account is not known here
            location = with_account(location)
    key = f"/{location.key}" if location.scheme == "hdfs" else location.key or "/"
    return f"{location.scheme}://{location.bucket}", key
