"""How far a stream has come, as the ledger records it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

MOST_DOUBTED = 100  # of a micro-batch's newest rows; more would leave the last days of a long backlog open
_DOUBTED_SHARE = 0.01  # a fault in more rows than this is one for a rule to catch


@dataclass(frozen=True)
class Progress:
    """One stream's progress, as of its last finished micro-batch."""

    query: str
    checkpoint: str  # a digest of its location
    epoch: int
    heard_at: datetime  # when it last sent rows
    awaited_until: datetime | None = None  # None for one without event times
    watermark: datetime | None = None
    newest: datetime | None = None  # the latest event time of its last micro-batch

    def after(self, newest: Sequence[datetime], rows: int, lateness: timedelta) -> Self:
        """Returns the progress after a micro-batch of `rows`, whose latest event times are `newest`, latest first.

        The very latest are ignored, so that a wild one moves nothing. A lone row is compared with the last micro-batch.
        """
        if not newest:
            return self
        witnesses = sorted([*newest, self.newest], reverse=True) if len(newest) == 1 and self.newest else newest
        doubted = min(max(int(rows * _DOUBTED_SHARE), 1), MOST_DOUBTED)
        marks = [self.watermark, *(at - lateness for at in witnesses[doubted : doubted + 1])]
        return replace(self, watermark=max(filter(None, marks), default=None), newest=newest[0])
