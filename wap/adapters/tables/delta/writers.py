"""Which ledgers have committed to a table, as its log tells."""

from collections.abc import Iterable

from wap.adapters.tables.delta.log import LOG, Action, Listing, of_kind, read_checkpoint, read_commit
from wap.core.location import Location

_WRITER = "wap:"  # starts the transaction id of every ledger
_RECENT = 20  # commits that are read one by one, before a checkpoint is looked for


def last_writer(table: Location, latest: int) -> str | None:
    """Returns the transaction id of the ledger that committed last, or None if wap never has."""
    checkpoint = None
    for version in range(latest, -1, -1):
        commit = read_commit(table, version)
        if own := _by_wap(of_kind(commit or [], "txn")):
            return str(own[0]["appId"])
        if checkpoint is None and (commit is None or version <= latest - _RECENT):
            checkpoint = Listing.of(table).checkpoint_for(latest)[1]
        if commit is None or (checkpoint and version <= int(checkpoint[0][:20])):
            files = (table / LOG / name for name in checkpoint or ())
            own = _by_wap(txn for file in files for txn in read_checkpoint(file, "txn", ["txn"]))
            return str(max(own, key=lambda txn: txn.get("lastUpdated") or 0)["appId"]) if own else None
    return None


def _by_wap(transactions: Iterable[Action]) -> list[Action]:
    return [txn for txn in transactions if str(txn.get("appId")).startswith(_WRITER)]
