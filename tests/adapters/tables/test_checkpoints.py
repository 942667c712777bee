"""What wap reads from a checkpoint that keeps its add actions in sidecar files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wap.adapters.tables.delta.committer import last_writer
from wap.adapters.tables.delta.log import LOG, encoded
from wap.adapters.tables.delta.zones import zoneless_values

HOUR = {"hour": "2024-03-01 09:00:00"}
ADD = pa.struct({"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string())})


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_the_last_writer_and_a_sidecars_values_are_found_once_the_commits_are_gone(tmp_path, form):
    (sidecars := tmp_path / LOG / "_sidecars").mkdir(parents=True)
    adds = pa.array([None, {"path": "a.parquet", "partitionValues": HOUR}], ADD)
    pq.write_table(pa.table({"add": adds}), sidecars / "s.parquet")
    actions = [{"txn": {"appId": name, "lastUpdated": at}} for name, at in (("wap:b", 2), ("wap:a", 1), ("job", 3))]
    actions.append({"sidecar": {"path": "s.parquet"}})
    checkpoint = tmp_path / LOG / f"{5:020}.checkpoint.abc.{form}"
    if form == "json":
        checkpoint.write_bytes(encoded(actions))
    else:
        pq.write_table(pa.Table.from_struct_array(pa.array(actions)), checkpoint)

    assert last_writer(tmp_path, 5) == "wap:b"
    assert zoneless_values(tmp_path, 5, ["a.parquet"], ["hour"]) == {"a.parquet": HOUR}
