"""The folders of a staging schema: it seals, lists and removes them, and keeps the text files that were sent."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import Schema

from wap.adapters.spark.errors import spark_errors
from wap.adapters.spark.session import Sessions
from wap.adapters.staging.schema.rows import FOLDER, SchemaRows
from wap.adapters.storage.disk import Disk
from wap.adapters.storage.file_info import FileInfo
from wap.adapters.tables.delta.catalog import Detail, catalog_errors, describe, qualified, spelt
from wap.adapters.tables.delta.described import arrow_schema
from wap.adapters.tables.delta.named.history import last_commits
from wap.adapters.tables.spark_reading import STAGED_FILE, STAGED_ROW
from wap.core.contract.project import Layout
from wap.core.errors import UsageError
from wap.core.model.batch import StagedRows
from wap.core.schema_path import SchemaPath, identifier, short_digest

_DEFAULT_SCHEMA = "wap_staging"  # not the table's own, where its readers would see rows that have not passed
_SEAL = "wap seal "  # starts the user metadata of the commit that seals a table
_CHUNKS = pa.schema({"name": pa.string(), "content": pa.binary()})
_CHUNK_BYTES = 8 * 2**20
_NAME_CHARACTERS = 24  # of the target's name; a catalog allows 128 in all


def staging_schema(layout: Layout, spark: Sessions, table: str) -> SchemaPath:
    """Returns the folder for the batches of a catalog's table."""
    parts, stated = qualified(spark, table), layout.staging_schema
    schema = qualified(spark, stated, 2) if stated else [parts[0], _DEFAULT_SCHEMA]
    prefix = f"wap_{identifier(parts[-1])[:_NAME_CHARACTERS]}_{short_digest('.'.join(parts).lower())}"
    return SchemaPath(spelt(schema), prefix, "", SchemaStore(spark))


class SchemaStore:
    """The part of `Store` that staging needs. To a listing, each table is one file."""

    def __init__(self, spark: Sessions) -> None:
        self._spark, self.rows = spark, SchemaRows(spark)
        self._opened: dict[SchemaPath, StagedRows] = {}
        self._keys: dict[str, str] = {}  # by table, the folder that it stands for

    def seal(
        self, folder: SchemaPath, schema: pa.Schema, partition_by: Sequence[str], tags: Mapping[str, str]
    ) -> StagedRows:
        """Marks a table as complete, with a commit of no rows that has its columns and its tags."""
        seal = {"schema": Schema.from_arrow(schema).to_json(), "partition_by": list(partition_by), "tags": dict(tags)}
        with spark_errors():
            session = self._spark.own
            if not session.catalog.tableExists(str(folder)):
                self.rows.append(session.sql(f"SELECT '' AS {STAGED_FILE}, 0L AS {STAGED_ROW} WHERE FALSE"), folder)
            nothing = session.sql(f"SELECT * FROM {folder} WHERE FALSE")
        self.rows.append(nothing, folder, userMetadata=_SEAL + json.dumps(seal))  # its transaction id gets it committed
        self._opened[folder] = StagedRows(
            schema, tuple(partition_by), self.rows.find_files(folder, schema, partition_by)
        )
        return self._opened[folder]

    def open_staged(self, folder: SchemaPath) -> StagedRows | None:
        """Opens a sealed table. Returns None if it is gone, or its rows have changed since."""
        if (seal := self._seal_of(folder)) is None:
            return None
        if folder not in self._opened:
            schema, columns = arrow_schema(Schema.from_json(seal["schema"])), tuple(seal["partition_by"])
            self._opened[folder] = StagedRows(schema, columns, self.rows.find_files(folder, schema, columns))
        return self._opened[folder]

    def tags(self, folder: SchemaPath) -> Mapping[str, str]:
        return seal["tags"] if (seal := self._seal_of(folder)) else {}

    def names(self, folder: SchemaPath) -> Iterator[str]:
        keys = (self._key_of(folder.schema, table) for table in self._tables(folder) if table != folder.table_name)
        inside = (key.removeprefix(folder.key).strip("/") for key in keys if key)
        return iter(dict.fromkeys(key.partition("/")[0] for key in inside))

    def files(self, folder: SchemaPath) -> Iterator[FileInfo]:
        for table in self._tables(folder):
            if detail := self._described(f"{folder.schema}.{table}"):
                yield FileInfo(table, detail.size, datetime.fromtimestamp(detail.modified / 1000, UTC), "")

    def remove(self, folder: SchemaPath) -> None:
        for table in self._tables(folder):
            with catalog_errors(f"the table {folder.schema}.{table}", "Check that you may drop it."):
                self._spark.own.sql(f"DROP TABLE IF EXISTS {folder.schema}.{table}").collect()

    def read(self, path: SchemaPath) -> None:
        """Returns None, as a schema has no small files."""

    @contextmanager
    def on_disk(self, folder: SchemaPath) -> Iterator[Path]:
        def chunks(local: Path, name: str) -> Iterator[pa.RecordBatch]:
            yield pa.record_batch([[name], [b""]], schema=_CHUNKS)  # so that an empty file is kept too
            with (local / name).open("rb") as file:
                for content in iter(partial(file.read, _CHUNK_BYTES), b""):
                    yield pa.record_batch([[name], [content]], schema=_CHUNKS)

        with tempfile.TemporaryDirectory(prefix="wap-") as name:
            yield (local := Path(name))
            self.rows.upload([(chunk for file in Disk().files(local) for chunk in chunks(local, file.path))], folder)

    def download(self, folder: SchemaPath, local: Path) -> Path:
        """Copies the files that `on_disk` has kept into a local folder, and returns that."""
        ((file,),) = self.rows.find_files(folder, pa.schema([]), ()).values()
        assert isinstance(file.path, SchemaPath)
        for batch in self.rows.read_batches(file.path, _CHUNKS, rows_at_once=4):
            for chunk in batch.to_pylist():
                if not (target := local / chunk["name"]).resolve().is_relative_to(local.resolve()):
                    raise UsageError(f"{folder} was changed outside wap. Send the rows again.")
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("ab") as copy:
                    copy.write(chunk["content"])
        return local

    def _seal_of(self, folder: SchemaPath) -> Any:
        """Returns what a table's seal says, unless a later commit has done more than upkeep."""
        if not self._exists(str(folder)):
            return None
        try:
            commits = last_commits(self._spark.own, str(folder))
        except UsageError:
            if self._exists(str(folder)):
                raise
            return None  # gc has just dropped it
        last = next((commit for commit in commits if not commit.is_upkeep), None)
        return json.loads(last.metadata.removeprefix(_SEAL)) if last and last.metadata.startswith(_SEAL) else None

    def _tables(self, folder: SchemaPath) -> list[str]:
        """Lists the tables of a folder and of those inside it."""
        own, session = folder.table_name, self._spark.own
        with catalog_errors(f"the schema {folder.schema}", "Check staging in conf/wap.yml."):
            if not session.catalog.databaseExists(folder.schema):
                return []
            listed = session.sql(f"SHOW TABLES IN {folder.schema} LIKE '{own}*'").collect()
        return sorted(row.tableName for row in listed if f"{row.tableName}_".startswith(f"{own}_"))

    def _key_of(self, schema: str, table: str) -> str | None:
        if table not in self._keys and (detail := self._described(f"{schema}.{table}")):
            self._keys[table] = detail.properties.get(FOLDER, "")
        return self._keys.get(table)

    def _described(self, table: str) -> Detail | None:
        try:
            return describe(self._spark.own, table)
        except UsageError:
            if self._exists(table):
                raise
            return None  # its own call has just dropped it

    def _exists(self, table: str) -> bool:
        with catalog_errors(f"the table {table}", "Check staging in conf/wap.yml."):
            return self._spark.own.catalog.tableExists(table)
