"""Staged files compress the columns that shrink, and no others."""

import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

from wap.adapters.storage.parquet import write_partitions


def test_a_column_that_hardly_shrinks_is_left_uncompressed(tmp_path):
    chance = random.Random(0)
    ids = [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(10_000)]
    notes = [f"order number {number} was shipped" for number in range(len(ids))]
    late, rare = [None] * 600 + notes[600:], [note if n % 1250 > 100 else None for n, note in enumerate(notes)]
    rows = pa.table({"id": ids, "a.b": notes, "tags": [[{"note": each}] for each in notes], "late": late, "rare": rare})

    write_partitions(rows.to_batches(), tmp_path, ())

    file = pq.ParquetFile(*tmp_path.iterdir())
    assert [file.metadata.row_group(0).column(n).compression for n in range(5)] == ["UNCOMPRESSED", *["SNAPPY"] * 4]
    assert file.read().to_pylist() == rows.to_pylist()
