import json
import sys

from cuallee import Check, CheckLevel

from benchmarks import rules
from benchmarks.runners.peer import time_peer
from benchmarks.timing import delta_session


def stated() -> Check:
    check = Check(CheckLevel.ERROR, "flights")
    for column, share in rules.NOT_NULL.items():
        check.is_complete(column, share)
    for column, (low, high) in rules.RANGES.items():
        check.satisfies(column, f"{column} IS NULL OR {column} BETWEEN {low} AND {high}")
    for column, values in rules.SETS.items():
        check.is_contained_in(column, tuple(values))
    column, regex = rules.REGEX
    check.satisfies(column, f"{column} IS NULL OR {column} RLIKE '{regex}'")
    for column, (low, high) in rules.LENGTHS.items():
        check.satisfies(column, f"length({column}) BETWEEN {low} AND {high}")
    check.is_unique(rules.UNIQUE)
    for name, (column, _, _) in rules.AGGREGATES.items():
        getattr(check, "has_std" if name == "stdev" else f"has_{name}")(column, 0)
    return check.satisfies(rules.GREATER[0], " > ".join(rules.GREATER))


def main(table: str) -> dict:
    def passes(rows) -> bool:
        # Its aggregates test only equality, so they are computed but not judged. It counts the rows by itself.
        return all(
            result.status == "PASS" or result.rule.startswith("has_") for result in stated().validate(rows).collect()
        )

    return time_peer(delta_session(), table, passes)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
