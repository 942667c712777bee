"""What a view is made from, and the spelling of names and text in standard SQL."""

import re
from dataclasses import dataclass

import pyarrow as pa

from wap.core.contract.model import NAME_PART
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

    @property
    def parts(self) -> list[str]:
        """The parts of its name in a catalog, or else just its name."""
        return parts_of(self.listed) if self.listed else [self.name]


def parts_of(name: str) -> list[str]:
    return [part.strip("`") for part in re.findall(NAME_PART, name)]


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"
