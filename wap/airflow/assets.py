"""A table's two assets, and the DAGs that follow them."""

from typing import Any

from airflow.sdk import Asset, AssetAny, PartitionedAssetTimetable, get_current_context
from airflow.sdk.exceptions import AirflowFailException

from wap.airflow.keys import Partition, partition_of

_GROUP, _SUFFIX = "wap", "/partitions"


def table_asset(table: str) -> Asset:
    """Returns the asset that gets one event, with no key, for each announcement. Use it in `schedule=[asset]`."""
    return Asset(table)


def partitions_asset(table: str) -> Asset:
    """Returns the asset that gets a keyed event for each published partition, for a PartitionedAssetTimetable."""
    return Asset(f"{table}{_SUFFIX}", group=_GROUP)


def each_partition(table: str, *others: str) -> PartitionedAssetTimetable:
    """Returns a schedule with a run for each published partition. With several tables, all must have signalled it."""
    if not others:
        return PartitionedAssetTimetable(assets=partitions_asset(table))
    from wap.airflow.plugin import SignalledInAllMapper

    assets = [partitions_asset(each) for each in sorted({table, *others})]
    mapper: Any = SignalledInAllMapper([asset.name for asset in assets])
    return PartitionedAssetTimetable(assets=AssetAny(*assets), default_partition_mapper=mapper)


def triggering_partition() -> Partition:
    """Returns the partition that started an `each_partition` run, as in `table.read(**triggering_partition())`."""
    context = get_current_context()
    for event in (event for events in context["triggering_asset_events"].values() for event in events):
        if event.asset.name.endswith(_SUFFIX) and event.partition_key == context["dag_run"].partition_key:
            return partition_of(str(event.partition_key), event.extra)
    raise AirflowFailException(
        "No one partition started this run. Schedule the DAG with each_partition(TABLE), and to repeat a run, clear it."
    )
