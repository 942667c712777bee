"""Picks the format of a contract's table. A new format is chosen here."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wap.adapters.tables.delta.format import DeltaFormat
from wap.adapters.tables.format import TableFormat
from wap.core.contract.model import Contract
from wap.core.contract.project import Layout

if TYPE_CHECKING:
    from wap.adapters.spark.session import Sessions


def open_table(
    layout: Layout, name: str, contract: Contract, spark: "Sessions | None", writer: Callable[[], str]
) -> TableFormat[Any]:
    """Returns a contract's table, and reads nothing yet. `writer` gives the ledger's id, which no read needs."""
    place = layout.catalog_name(contract) or layout.location(name, contract)
    return DeltaFormat(place, layout.locate, contract.writer_timezone, spark, writer)
