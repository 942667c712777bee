"""The records that are sent, their contract, and what must become of them."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

# It has no key, which would catch a doubled row and so hide a fault of the sink's.
CONTRACT = """\
partition_by: [hour]
columns: {hour: timestamp, at: timestamp, id: bigint, amount: bigint, shop: string}
rules:
  positive: {check: "amount > 0", on_fail: quarantine, mostly: 0.5}
  known_shop: "shop <> 'unknown'"
"""
CHUNK, _CHUNK_SPAN = 400, timedelta(minutes=30)
_START = datetime(2024, 3, 1, tzinfo=UTC)
Record = dict[str, Any]


def chunk(number: int, chance: random.Random, *, poisoned: bool) -> list[Record]:
    """Half an hour of records, a little out of order. One in 100 is quarantined, and a poisoned one holds the rest."""
    records = [
        {
            "id": number * CHUNK + place,
            "at": (
                _START + _CHUNK_SPAN * (number + place / CHUNK) + timedelta(minutes=chance.uniform(0, 2))
            ).isoformat(),
            "amount": chance.randint(1, 100) * (-1 if place % 100 == 7 else 1),
            "shop": chance.choice("abcd"),
        }
        for place in range(CHUNK)
    ]
    if poisoned:
        records[CHUNK // 2]["shop"] = "unknown"
    return records


def is_good(record: Mapping[str, Any]) -> bool:
    return bool(record["amount"] > 0 and record["shop"] != "unknown")


def faults_in(published: Iterable[int], sent: Sequence[Record]) -> dict[str, int]:
    copies, good = Counter(published), {record["id"] for record in sent if is_good(record)}
    return {
        "lost": len(good - copies.keys()),
        "doubled": sum(count > 1 for count in copies.values()),
        "bad_published": len(copies.keys() - good),
    }
