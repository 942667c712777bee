"""What a store tells about a file."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, order=True)
class FileInfo:
    """A file's size, time and fingerprint."""

    path: str  # from the listed folder
    size: int
    modified: datetime
    fingerprint: str  # changes with any write to the file, and may change without one
