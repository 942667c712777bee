"""wap from Python."""

from wap.api.project import Project, open
from wap.api.table import Table

__all__ = ["Project", "Table", "open"]
