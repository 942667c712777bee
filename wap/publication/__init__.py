"""Publications, the editions of a partition that they leave, and the signals for those."""

from wap.publication.model import (
    Change,
    Decision,
    Edition,
    Outcome,
    Publication,
    Recovered,
    Signal,
    SignalChange,
    State,
    Swap,
    new_publication_id,
)

__all__ = [
    "Change",
    "Decision",
    "Edition",
    "Outcome",
    "Publication",
    "Recovered",
    "Signal",
    "SignalChange",
    "State",
    "Swap",
    "new_publication_id",
]
