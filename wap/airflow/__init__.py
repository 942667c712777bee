"""The Airflow 3 provider. Every Airflow process imports this module, so the rest loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wap.airflow.provider import get_provider_info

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
    return getattr(import_module(f"wap.airflow.{_MODULES.get(name, 'operators')}"), name)
