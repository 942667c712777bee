"""Fills the project in argv[1], and prints what it then shows. It is run on the released code and its playground."""

import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import write_deltalake

import wap
from tests.playground import D1, D2, Playground, orders

# Only the merge has a key, as one would hold the doubled rows that the tests look for.
CONTRACTS = {"replace": {}, "append": {}, "merge": {"key": ["id"]}}
SECOND = {
    "replace": ["2024-03-01,1,10001,5", "2024-03-01,2,10001,7", "2024-03-01,4,10001,5"],
    "append": ["2024-03-01,4,10001,5"],
    "merge": ["2024-03-01,2,10001,7", "2024-03-01,4,10001,5"],
}


def run(play, table, source, *options, status=0):
    result = play.wap("run", table, source, *options)
    assert result.status == status, result
    return result.json["batch"]


def fill_from_files(play, mode):
    """Leaves a table, named after its mode, with two batches published, one rolled back and one held in part."""
    play.contract(mode, mode=mode, rules={"positive": "amount > 0"}, **CONTRACTS[mode])
    sources = {
        "first": orders({D1: [1, 2], D2: [3]}),
        "second": SECOND[mode],
        "undone": orders({D2: [5]}),
        "held": ["2024-03-03,6,10001,-1", "2024-03-04,7,10001,5"],
    }
    batches = {
        name: run(play, mode, play.csv(rows, f"{mode}/{name}.csv"), status=int(name == "held"))
        for name, rows in sources.items()
    }
    play.table(mode).rollback(batch=batches["undone"], by="ana", reason="sent by mistake")
    return batches


def fill_from_other_sources(play):
    """Leaves four append tables, each with ids 1 and 2 in D1 and id 3 in D2."""
    (play.root / "parquet_folder").mkdir()
    for number, rows in enumerate([orders({D1: [1]}), orders({D1: [2], D2: [3]})]):
        play.csv(rows, f"csv_folder/{number}.csv")
        pq.write_table(rows, play.root / f"parquet_folder/{number}.parquet")
        write_deltalake(play.root / "delta_source", rows, mode="append")
    for table in ("csv_folder", "parquet_folder", "delta_source"):
        play.contract(table, mode="append")
        run(play, table, play.root / table)
    play.contract("frames", mode="append")
    play.table("frames").run(orders({D1: [1, 2], D2: [3]}), batch_id="monday")


def shown(play, table):
    return {
        **{command: play.wap(command, table).json for command in ("signals", "history", "incidents", "changes")},
        "rows": sorted(map(str, play.published(table))),
        "version": play.version(table),
    }


if __name__ == "__main__":
    play = Playground(Path(sys.argv[1]))
    (play.root / "signal_tables/orders.yml").unlink()
    batches = {mode: fill_from_files(play, mode) for mode in CONTRACTS}
    fill_from_other_sources(play)
    tables = {table: shown(play, table) for table in wap.open(play.root).table_names()}
    json.dump({"code": wap.__file__, "batches": batches, "tables": tables}, sys.stdout)
