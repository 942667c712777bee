"""The earlier partitions that an audit judges against."""

from collections.abc import Collection, Mapping

from wap.adapters.ledger import Ledger
from wap.core.model.partition import PartitionKey
from wap.core.profile.history import Past
from wap.core.profile.model import Profile
from wap.gate.context import TableContext


def history_of(ctx: TableContext, keys: Collection[PartitionKey], batch: str | None = None) -> list[Past]:
    """Returns the earlier profiles that these partitions are compared with.

    A partition with no time in its key is compared with its own earlier publications, except those of `batch`.
    """
    return ctx.ledger.history.needed_for(keys, batch, ctx.contract.timezone) if ctx.has_ledger else []


def still_excluded(ledger: Ledger, profiles: Mapping[PartitionKey, Profile]) -> set[PartitionKey]:
    """Returns the partitions that were excluded from the history and still have the same rows, in whatever files."""
    history = ledger.history
    stored = history.profiles([entry for entry in history.last_entered(profiles) if entry.excluded])
    return {past.key for past in stored if past.profile.to_json() == profiles[past.key].to_json()}
