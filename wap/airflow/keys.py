"""Turns partitions into the keys of asset events: their values if those can be read back, and otherwise a digest."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Partition = dict[str, str | None]
SIGNALLED = "wap_signalled"  # where an asset's state has the keys of its table's signals
_SEPARATOR = "|"  # Airflow's own, between the parts of a key
_MAX_KEY_CHARACTERS = 250  # Airflow's limit
_DIGEST_CHARACTERS = 16


def keys_of(partitions: list[Partition]) -> tuple[list[str], dict[str, Any]]:
    """Returns the partitions' event keys, and the one extra, shared by all, that `partition_of` needs to read them."""
    columns, keys, irregular = sorted(partitions[-1]), [], {}
    for partition in partitions:
        values = [partition[name] or "" for name in sorted(partition)]
        key = _SEPARATOR.join(values)
        is_plain = all(value.strip() and value.isprintable() and _SEPARATOR not in value for value in values)
        if not (is_plain and sorted(partition) == columns and 0 < len(key) <= _MAX_KEY_CHARACTERS):
            digest = hashlib.sha256(json.dumps(partition, sort_keys=True).encode()).hexdigest()
            key = f"~{digest[:_DIGEST_CHARACTERS]}" if partition else "all"
            irregular[key] = partition
        keys.append(key)
    return keys, {"columns": columns, "irregular": irregular}


def partition_of(key: str, extra: Mapping[str, Any]) -> Partition:
    if key in extra["irregular"]:
        return dict(extra["irregular"][key])
    return dict(zip(extra["columns"], key.split(_SEPARATOR), strict=True))


def pack_keys(keys: Iterable[str]) -> str:
    """Compresses keys into one text, as Airflow wants a value of an asset's state to stay under 64 KB."""
    return base64.b64encode(zlib.compress("\n".join(sorted(keys)).encode())).decode()


@lru_cache(maxsize=16)  # each event of an announcement asks for the same ones
def unpack_keys(text: str) -> frozenset[str]:
    return frozenset(zlib.decompress(base64.b64decode(text)).decode().splitlines())
