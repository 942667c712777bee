"""What every committer does, and how the outcome of its commits is read from the log."""

import json
from typing import Any, Protocol

from wap.adapters.tables.delta.log import Action, of_kind, read_commit
from wap.adapters.tables.delta.snapshot import Snapshot
from wap.core.model.publication import CommitChanges, Outcome, Publication

FENCE = "wap fence"  # the user metadata of a fence that Spark commits
_PUBLICATION = "wap publication "  # starts that of a publication


class Committer(Protocol):
    """A commit may have landed though it raises, and may not have though it returns. Only the log tells."""

    def commit(self, table: Snapshot | None, publication: Publication, swap: CommitChanges) -> None:
        """Lands only if the number is unspent, and the rows that it builds on are still those of `table`."""

    def fence(self, table: Snapshot | None, publication: Publication) -> None:
        """Spends the publication's number on an empty commit, so that a slow process cannot land it later."""


class Rewriter(Committer, Protocol):
    """A committer that has an engine write the table."""

    def write_manifests(self) -> None:
        """Writes the table's symlink manifests afresh."""


def last_number(table: Snapshot | None, writer: str) -> int:
    """The last sequence number that the table has taken from this ledger."""
    return (table.delta.transaction_version(writer) or 0) if table else 0


def number_of(commit: list[Action], writer: str) -> int | None:
    return next((txn["version"] for txn in of_kind(commit, "txn") if txn["appId"] == writer), None)


def outcome_of(table: Snapshot | None, publication: Publication, writer: str) -> Outcome | None:
    """None where no commit carries its number yet."""
    if table is None:
        return None
    # A table can be set to forget transaction ids, so the commits themselves are read.
    base, expired = publication.base_version if table.id == publication.delta_id else None, False
    spent = last_number(table, writer) >= publication.sequence
    for version in range(0 if base is None else base + 1, table.version + 1) if spent or base is not None else ():
        if (commit := read_commit(table.location, version)) is None:
            expired = True
        elif number_of(commit, writer) == publication.sequence:
            return Outcome(table.id, version, landed=tags_of(commit).get("publication") == publication.id)
    # Either the commit has left the log, or the number was skipped by a ledger that this one is a backup of.
    return Outcome(table.id, None, landed=expired) if spent else None


def commit_tags(publication: Publication, swap: CommitChanges) -> dict[str, str]:
    """Returns what a commit says of its publication."""
    tags = {"publication": publication.id, "batch": publication.batch, "mode": publication.mode.value}
    return tags | ({"sent": json.dumps(swap.note, separators=(",", ":"))} if swap.note else {})


def user_metadata(publication: Publication, swap: CommitChanges) -> str:
    """Returns the tags as one text, as Spark can tag a commit in no other way."""
    return f"{_PUBLICATION}{publication.id} {json.dumps(commit_tags(publication, swap))}"


def tags_of(commit: list[Action]) -> dict[str, Any]:
    """Reads a commit's tags, whichever committer wrote them."""
    info = next(iter(of_kind(commit, "commitInfo")), {})
    if (text := str(info.get("userMetadata"))).startswith(_PUBLICATION):
        id_, _, rest = text.removeprefix(_PUBLICATION).partition(" ")
        return {"publication": id_, **(json.loads(rest) if rest else {})}
    return {name.removeprefix("wap."): tag for name, tag in info.items() if name.startswith("wap.")}
