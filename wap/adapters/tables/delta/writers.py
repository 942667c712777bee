"""Which ledgers have committed to a table, as its log tells."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wap.adapters.storage.parquet import open_file
from wap.adapters.tables.delta.log import LOG, Action, Listing, of_kind, read_commit

if TYPE_CHECKING:
    from wap.adapters.tables.delta.snapshot import DeltaSnapshot

_WRITER = "wap:"  # starts the transaction id of every ledger
_RECENT = 20  # commits that are read one by one, before a checkpoint is looked for


def last_writer(table: DeltaSnapshot) -> str | None:
    """Returns the transaction id of the ledger that committed last, or None if wap never has."""
    checkpoint = None
    for version in range(table.version, -1, -1):
        commit = read_commit(table.location, version)
        for transaction in _transactions(commit or []):
            return str(transaction["appId"])
        if checkpoint is None and (commit is None or version <= table.version - _RECENT):
            checkpoint = Listing.of(table.location).checkpoint_for(table.version)[1]
        if commit is None or (checkpoint and version <= int(checkpoint[0][:20])):
            kept = _transactions([action for name in checkpoint or () for action in _checkpointed(table, name)])
            return str(max(kept, key=lambda each: each.get("lastUpdated") or 0)["appId"]) if kept else None
    return None


def _transactions(actions: list[Action]) -> list[Action]:
    return [each for each in of_kind(actions, "txn") if str(each.get("appId")).startswith(_WRITER)]


def _checkpointed(table: DeltaSnapshot, name: str) -> Iterator[Action]:
    path = table.location / LOG / name
    if name.endswith(".json"):
        yield from map(json.loads, (table.store.read(path) or b"").splitlines())
        return
    with open_file(path) as file:
        if "txn" in file.schema_arrow.names:
            yield from file.read(["txn"]).drop_null().to_pylist()
