"""What a view is made from, and the spelling of names and text in standard SQL."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from wap.core.contract.model import name_parts
from wap.core.contract.time_partitions import TimePartition
from wap.core.location import Location


@dataclass(frozen=True)
class ViewedTable:
    name: str  # in the project
    listed: str | None  # in a catalog
    location: Location | None
    mirror: Location | None  # None where it is wap_signals, beside the table
    schema: pa.Schema
    keys: pa.Schema  # the columns under partition_by
    laid_out_by: tuple[str, ...] | None  # None where its files cannot be read as plain Parquet
    zone: str | None  # of the partition values that name none
    hidden: Sequence[TimePartition] = ()  # those of `keys` that the table derives, and does not have

    def hidden_as(self, key: pa.Field) -> tuple[TimePartition, pa.DataType] | None:
        """Returns the time partition that a key stands for, if the table lacks it, with the type of its source."""
        return next(((each, self.schema.field(each.source).type) for each in self.hidden if each == key.name), None)

    @property
    def parts(self) -> list[str]:
        """The parts of its name in a catalog, or else just its name."""
        return name_parts(self.listed) if self.listed else [self.name]

    @property
    def trino_parts(self) -> list[str]:
        """The same without the catalog, which Trino has its own name for. A nested namespace is one schema there."""
        *before, last = self.parts
        return [".".join(before[1:] or before), last] if before else [last]


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"
