from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, order=True)
class Stored:
    """A file in a listing."""

    path: str  # from the listed folder
    size: int
    modified: datetime
