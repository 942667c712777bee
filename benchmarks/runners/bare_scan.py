"""The floor: Spark reads every column and judges nothing."""

import json
import sys

from benchmarks.timing import delta_session, seconds


def main(table: str) -> dict:
    rows = delta_session().read.parquet(table)

    def scan() -> None:
        rows.selectExpr(*(f"count({column})" for column in rows.columns)).collect()

    scan()
    return {"whole_table": seconds(scan, 3)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
