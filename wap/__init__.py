"""Write-Audit-Publish for Delta Lake tables.

orders = wap.open().table("orders")
report = orders.run(df)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wap.core.account import acting_as
from wap.core.errors import NotSignalled, ServiceError, UsageError, WapError
from wap.core.python_check import check

if TYPE_CHECKING:
    from wap.api import Project, Table, open
    from wap.core.model.held import Held
    from wap.core.model.report import Report

__all__ = [
    "Held",
    "NotSignalled",
    "Project",
    "Report",
    "ServiceError",
    "Table",
    "UsageError",
    "WapError",
    "acting_as",
    "check",
    "open",
]

# Loaded on first use: pytest, Airflow and `wap --help` all import this module, and must not wait for Arrow.
_MODULES = {"open": "api", "Project": "api", "Table": "api", "Held": "core.model.held", "Report": "core.model.report"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'wap' has no attribute {name!r}")
    return getattr(import_module(f"wap.{_MODULES[name]}"), name)
