"""The Python interface: `open` returns a `Project`, which gives each `Table`."""

from wap.api.project import Project, open
from wap.api.table import Table

__all__ = ["Project", "Table", "open"]
