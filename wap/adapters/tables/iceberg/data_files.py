"""Writes an Iceberg table's data files. Staged files cannot be linked in, as they lack the table's field ids."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from wap.adapters.storage import store
from wap.adapters.storage.checksums import checksum_of
from wap.adapters.storage.parquet import MODERN_CALENDAR, open_file
from wap.adapters.tables.files import NumberedFile, linked_name
from wap.adapters.tables.iceberg.columns import arrow_schema, with_ids
from wap.adapters.tables.iceberg.partitions import PartitionColumn, partition_columns
from wap.adapters.tables.iceberg.reading import conformed
from wap.adapters.tables.iceberg.required import as_stored
from wap.adapters.tables.iceberg.snapshot import IcebergSnapshot
from wap.adapters.tables.iceberg.statistics import Statistics
from wap.core.contract.time_partitions import TimePartition
from wap.core.errors import Rejected
from wap.core.model.partition import PartitionKey

_AT_ONCE = 4  # files, each of which is in memory until its checksum gives it its name
_USEFUL = 0.7  # of a column's bytes; a larger dictionary has nearly every value once
_CODECS = {"uncompressed": "none", "lz4_raw": "lz4"}  # by Iceberg's name, where Arrow has another


@dataclass(frozen=True)
class FileWriter:
    """Writes files in the schema and the spec that the table is to have."""

    table: IcebergSnapshot
    schema: Schema
    spec: PartitionSpec
    partition_by: Collection[str]

    def copy_all(self, publication: str, attempt: str, files: Sequence[NumberedFile]) -> list[DataFile]:
        with ThreadPoolExecutor(min(pa.cpu_count(), _AT_ONCE)) as pool:
            return list((pool.map if files[1:] else map)(partial(self.copy, publication, attempt), files))

    def copy(self, publication: str, attempt: str, staged: NumberedFile) -> DataFile:
        """Copies a staged file's rows. The same file gives the same bytes, and so the same name."""
        number, key, file = staged
        bounded = json.loads(file.stats).get("minValues", {})  # the others' bounds may be sensitive
        with open_file(file.path) as parquet:
            groups = (parquet.read_row_group(n, use_threads=False) for n in range(parquet.num_row_groups))
            name = partial(linked_name, publication, attempt, number, file)
            return self.write(name, key, groups, bounded, _repeating(parquet.metadata.row_group(0)))

    def write(
        self,
        name: Callable[[str], str],
        key: PartitionKey,
        groups: Iterable[pa.Table],
        bounded: Collection[str] = (),
        repeating: list[str] | bool = True,
    ) -> DataFile:
        """Writes rows of one partition, under the name that their checksum gives. Only `bounded` columns get bounds."""
        values, footers = key.values(self._keys), list[pq.FileMetaData]()
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink, self._stored, use_dictionary=repeating, metadata_collector=footers, **self._options
        ) as writer:
            writer.add_key_value_metadata(MODERN_CALENDAR)
            for group in groups:
                batches = list(self._conformed(group, values))
                try:
                    stored = [as_stored(each, self._stored) for each in batches]
                except ValueError as error:
                    raise self._rejected(f"the required field {error} is null") from None
                writer.write_table(pa.Table.from_batches(stored, self._stored))
        content = sink.getvalue()
        uri = self.table.table.location_provider().new_data_location(name(checksum_of(content)))
        place = self.table.locate(uri)
        with store(place).write(place) as file:
            file.write(content)
        described = DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=uri,
            file_format=FileFormat.PARQUET,
            partition=Record(
                *(self._stored_value(field.source_id, str(field.transform), values) for field in self.spec.fields)
            ),
            file_size_in_bytes=content.size,
            **self._statistics.of(footers[0], bounded),
        )
        described.spec_id = self.spec.spec_id
        return described

    def _conformed(self, rows: pa.Table, values: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        for own in rows.to_batches():
            found = conformed(dict(zip(own.schema.names, own.columns, strict=True)), len(own), self._columns)
            for each in self._partitions:
                # Readers skip a file by its partition, so a row in the wrong one would be lost to them.
                if isinstance(each.name, TimePartition) and len(found):
                    periods = pc.unique(each.of_rows(found[each.name.source]))
                    if periods.to_pylist() != [values[each.name]]:
                        raise self._rejected(f"a row's {each.name.source} is outside its {each.name}")
            yield found

    def _rejected(self, why: str) -> Rejected:
        return Rejected(
            f"{self.table.catalog} cannot take these rows, as {why}. Nothing was published. Send them mended."
        )

    def _stored_value(self, source_id: int, transform: str, values: Mapping[str, Any]) -> Any:
        own = (each for each in self._partitions if (each.source_id, each.transform) == (source_id, transform))
        return next((each.stored(values[each.name]) for each in own), None)

    @cached_property
    def _statistics(self) -> Statistics:
        return Statistics(self.schema, self.table.metadata.properties)

    @cached_property
    def _partitions(self) -> list[PartitionColumn]:
        return partition_columns(self.spec, self.schema, self.partition_by)

    @cached_property
    def _keys(self) -> pa.Schema:
        return pa.schema((str(each.name), each.type) for each in self._partitions)

    @cached_property
    def _columns(self) -> pa.Schema:
        return arrow_schema(self.schema)

    @cached_property
    def _stored(self) -> pa.Schema:
        return pa.schema(map(with_ids, self.schema.fields))

    @cached_property
    def _options(self) -> dict[str, Any]:
        stated = self.table.metadata.properties
        codec, level = (
            stated.get("write.parquet.compression-codec", "zstd").lower(),
            stated.get("write.parquet.compression-level"),
        )
        options = {"compression": _CODECS.get(codec, codec), "store_decimal_as_integer": True, "store_schema": False}
        options["data_page_version"] = "1.0"  # Iceberg's reader for Spark fails on the booleans of later ones
        return options | ({"compression_level": int(level)} if level and codec in ("zstd", "gzip", "brotli") else {})


def _repeating(group: pq.RowGroupMetaData) -> list[str]:
    """Lists the columns whose dictionaries were of use in a staged file. Building the others' would take long."""
    chunks = (group.column(number) for number in range(group.num_columns))
    own = (each for each in chunks if each.has_dictionary_page)
    return [
        c.path_in_schema
        for c in own
        if c.data_page_offset - c.dictionary_page_offset < _USEFUL * c.total_compressed_size
    ]
