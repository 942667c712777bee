"""The Airflow 3 provider. Every Airflow process imports this module, so the rest loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wap.airflow.announcing import announcer
    from wap.airflow.assets import each_partition, partitions_asset, table_asset, triggering_partition
    from wap.airflow.group import WapTaskGroup
    from wap.airflow.hook import WapHook
    from wap.airflow.operators import (
        WapAuditOperator,
        WapGcOperator,
        WapOperator,
        WapPublishOperator,
        WapWatchOperator,
        WapWriteOperator,
    )
    from wap.airflow.repairing import WapRepairOperator
    from wap.airflow.sensor import WapSignalSensor

__all__ = [
    "WapAuditOperator",
    "WapGcOperator",
    "WapHook",
    "WapOperator",
    "WapPublishOperator",
    "WapRepairOperator",
    "WapSignalSensor",
    "WapTaskGroup",
    "WapWatchOperator",
    "WapWriteOperator",
    "announcer",
    "each_partition",
    "get_provider_info",
    "partitions_asset",
    "table_asset",
    "triggering_partition",
]

_MODULES = {
    "announcer": "announcing",
    **dict.fromkeys(("each_partition", "partitions_asset", "table_asset", "triggering_partition"), "assets"),
    "WapTaskGroup": "group",
    "WapHook": "hook",
    "WapRepairOperator": "repairing",
    "WapSignalSensor": "sensor",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'wap.airflow' has no attribute {name!r}")
    _refuse_airflow_2()
    return getattr(import_module(f"wap.airflow.{_MODULES.get(name, 'operators')}"), name)


def _refuse_airflow_2() -> None:
    """Says what to do under Airflow 2. It is not called on import, where an error would stop all of Airflow."""
    version = getattr(import_module("airflow"), "__version__", "")
    if version.startswith("2."):
        raise ImportError(
            f"wap.airflow needs Airflow 3.3 or later, and this is Airflow {version}, whose SQLAlchemy wap cannot "
            "share. Install wap in an environment of its own, and run it with examples/airflow2/wap_tasks.py. "
            "docs/guides/run-in-airflow-2.md has the steps."
        )


def get_provider_info() -> dict[str, Any]:
    """Describes the provider to Airflow, which calls this through the package's entry point."""
    return {
        "package-name": "lakehouse-wap",
        "name": "wap",
        "description": "Write-Audit-Publish for Delta Lake and Iceberg",
        "integrations": [{"integration-name": "wap", "tags": ["software"]}],
        "hooks": _modules("hook"),
        "operators": _modules("operators", "repairing"),
        "sensors": _modules("sensor", "announcing"),
        "triggers": _modules("sensor", "announcing"),
        "connection-types": [
            {
                "connection-type": "wap",
                "hook-class-name": "wap.airflow.hook.WapHook",
                "hook-name": "wap",
                "ui-field-behaviour": {"hidden-fields": ["host", "schema", "login", "password", "port"]},
                "conn-fields": {
                    "project": _field("Project folder", "string", "As workers and triggerers see it."),
                    "engine": _field("Engine", "string", "embedded or spark. By default, the project's."),
                    "env": _field("Environment", "string", "One of those in conf/wap.yml. By default, WAP_ENV."),
                    "secrets": _field("Secrets", "object", "A value for each ${NAME} in the project's files."),
                },
            }
        ],
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    return [{"integration-name": "wap", "python-modules": [f"wap.airflow.{name}" for name in names]}]


def _field(label: str, type_: str, description: str) -> dict[str, Any]:
    return {"label": label, "schema": {"type": [type_, "null"]}, "description": description}
