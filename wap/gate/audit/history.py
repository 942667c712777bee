"""The earlier partitions that an audit judges against."""

from collections.abc import Collection, Mapping

from wap.adapters.ledger import Ledger
from wap.core.model.partition import PartitionKey
from wap.core.profile.history import Past
from wap.core.profile.model import Profile
from wap.gate.context import TableContext


def history_of(ctx: TableContext, keys: Collection[PartitionKey], batch: str | None = None) -> list[Past]:
    """A partition that tells no time is judged against its own earlier publications, which `batch`'s are not."""
    return ctx.ledger.history.bearing_on(keys, batch) if ctx.has_ledger else []


def still_excluded(ledger: Ledger, profiles: Mapping[PartitionKey, Profile]) -> set[PartitionKey]:
    """Those whose rows are out of the history, and are the same rows now, whatever files they lie in."""
    history = ledger.history
    stored = history.profiles([entry for entry in history.last_entered(profiles) if entry.excluded])
    return {past.key for past in stored if past.profile.to_json() == profiles[past.key].to_json()}
