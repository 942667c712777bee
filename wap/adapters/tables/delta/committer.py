"""The numbers and tags that wap's Delta commits carry, and the outcomes and writers that are read from them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from wap.adapters.tables.delta.log import LOG, Action, Listing, of_kind, read_checkpoint, read_commit
from wap.adapters.tables.tags import numbered_tags, publication_tagged
from wap.core.location import Location
from wap.core.model.batch import Part
from wap.core.model.publication import CommitChanges, Outcome, Publication, Recovered

if TYPE_CHECKING:
    from wap.adapters.tables.delta.snapshot import DeltaSnapshot

_TAGGED = re.compile(r"wap (publication|fence) (\S+) ?(.*)", re.DOTALL)  # a commit's user metadata
_WRITER = "wap:"  # starts the transaction id of every ledger
_RECENT = 20  # commits that are read one by one, before a checkpoint is looked for


def last_number(table: DeltaSnapshot | None, writer: str) -> int:
    """Returns the last sequence number that the table has taken from this ledger, or 0."""
    return (table.delta.transaction_version(writer) or 0) if table else 0


def number_of(commit: list[Action], writer: str) -> int | None:
    """Returns the sequence number that a commit has from this ledger, if it has one."""
    return next((txn["version"] for txn in of_kind(commit, "txn") if txn["appId"] == writer), None)


def outcome_of(table: DeltaSnapshot | None, publication: Publication, writer: str) -> Outcome | None:
    """Tells whether a publication has landed or was fenced off. Returns None while no commit has its number."""
    if table is None:
        return None
    # A table can be set to forget transaction ids, so the commits themselves are read.
    base, expired = publication.base_version if table.id == publication.table_id else None, False
    spent = last_number(table, writer) >= publication.sequence
    for version in range(0 if base is None else base + 1, table.version + 1) if spent or base is not None else ():
        if (commit := read_commit(table.location, version)) is None:
            expired = True
        elif number_of(commit, writer) == publication.sequence:
            return Outcome(table.id, version, landed=tags_of(commit).get("publication") == publication.id)
    # Either the commit has left the log, or the number was skipped by a ledger that this one is a backup of.
    return Outcome(table.id, None, landed=expired) if spent else None


def user_metadata(publication: Publication, changes: CommitChanges | None, writer: str) -> str:
    """Returns the tags and the transaction id as one text, since a table's history shows them in no other way."""
    tags = numbered_tags(publication, changes, writer)
    return f"wap {'publication' if changes else 'fence'} {publication.id} {json.dumps(tags)}"


def tags_in(metadata: str) -> dict[str, Any]:
    """Reads the tags in a commit's user metadata. Another writer's has none."""
    found = _TAGGED.fullmatch(metadata)
    try:
        return {found[1]: found[2], **json.loads(found[3] or "{}")} if found else {}
    except (ValueError, TypeError):
        return {}


def tags_of(commit: list[Action]) -> dict[str, Any]:
    """Reads a commit's tags, whichever committer wrote them."""
    info = next(iter(of_kind(commit, "commitInfo")), {})
    own = {name.removeprefix("wap."): tag for name, tag in info.items() if name.startswith("wap.")}
    return own | tags_in(str(info.get("userMetadata")))


def publication_in(commit: list[Action]) -> dict[Recovered, list[Part]]:
    """Reads the publication that a commit made, if it made one, with its source's files."""
    if not (tags := tags_of(commit)):
        return {}
    return publication_tagged(tags, datetime.fromtimestamp(of_kind(commit, "commitInfo")[0]["timestamp"] / 1000, UTC))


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
