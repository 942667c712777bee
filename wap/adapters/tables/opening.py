"""Picks the format of a contract's table. A new format is chosen here."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wap.adapters.tables.delta.format import DeltaFormat
from wap.adapters.tables.format import TableFormat
from wap.core.contract.model import Contract
from wap.core.contract.project import Layout
from wap.core.errors import Unsupported, UsageError

if TYPE_CHECKING:
    from wap.adapters.spark.session import Sessions

log = logging.getLogger(__name__)


def open_table(
    layout: Layout, name: str, contract: Contract, spark: "Sessions | None", writer: Callable[[], str]
) -> TableFormat[Any]:
    """Returns a contract's table. `writer` gives the ledger's id, which no read needs."""
    listed, found = layout.spark_name(contract), None
    if not listed and (in_iceberg := layout.catalog_name(contract)):
        try:
            from wap.adapters.tables.iceberg.format import IcebergFormat
        except ImportError as error:
            raise UsageError(f"{in_iceberg} needs {error.name}. Install wap with its iceberg extra.") from None
        return IcebergFormat(layout, in_iceberg, contract, writer)
    if listed and spark:
        from wap.adapters.tables.delta import catalog
        from wap.adapters.tables.delta.named.choosing import why_by_name
        from wap.adapters.tables.delta.named.format import NamedFormat

        parts = catalog.qualified(spark, listed)
        if (detail := catalog.describe(spark.outer, listed)) is None:
            catalog.require_lasting_catalog(spark, listed)
        if reason := why_by_name(layout, spark, catalog.spelt(parts[:-1]), detail):
            if contract.writer_timezone not in (None, "UTC"):
                raise Unsupported(
                    f"{listed} is published by name, as {reason}, so wap cannot apply writer_timezone. Rewrite the "
                    "table once with Delta 3.3.1 or later, in the writer's zone, and take that key out."
                )
            log.debug("Reaching %s by its name, as %s", listed, reason)
            return NamedFormat(catalog.spelt(parts), spark, writer)
        found = detail and layout.locate(catalog.plain_address(detail.location))
    place = listed or layout.location(name, contract)
    return DeltaFormat(place, layout.locate, contract.writer_timezone, spark, writer, found)
