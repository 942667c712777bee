"""What every committer does, and how the outcome of its commits is read from the log."""

from typing import Protocol

from wap.errors import UsageError
from wap.lake.log import Action, of_kind, read_commit
from wap.lake.snapshot import Snapshot
from wap.publication import Outcome, Publication, Swap

FENCE = "wap fence"  # the user metadata of a fence that Spark commits


class Rejected(UsageError):
    """The table's own rules refuse these rows, so trying again would end the same."""


class Committer(Protocol):
    """A commit may have landed though it raises, and may not have though it returns. Only the log tells."""

    def commit(self, table: Snapshot | None, publication: Publication, swap: Swap) -> None:
        """Lands only if the number is unspent, and the rows that it builds on are still those of `table`."""

    def fence(self, table: Snapshot | None, publication: Publication) -> None:
        """Spends the publication's number on an empty commit, so that a slow process cannot land it later."""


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
            tags = next(iter(of_kind(commit, "commitInfo")), {})
            own = tags.get("wap.publication") == publication.id or tags.get("userMetadata") == user_metadata(
                publication
            )
            return Outcome(table.id, version, landed=own)
    # Either the commit has left the log, or the number was skipped by a ledger that this one is a backup of.
    return Outcome(table.id, None, landed=expired) if spent else None


def user_metadata(publication: Publication) -> str:
    """Spark can tag a commit in no other way."""
    return f"wap publication {publication.id}"
