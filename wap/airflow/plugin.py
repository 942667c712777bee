"""The partition mapper behind `each_partition` of several tables, and the plugin that makes it known to Airflow.

Airflow's own AND would not do. It uses up a key's events with each run, so a correction to one table starts none. It
also keeps a pending row for each key that waits, and 500 of those halt every partitioned DAG.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from airflow.partition_mappers.base import PartitionMapper
from airflow.plugins_manager import AirflowPlugin

from wap.airflow.keys import SIGNALLED, unpack_keys

if TYPE_CHECKING:
    from sqlalchemy.orm import Session


class SignalledInAllMapper(PartitionMapper):
    """Passes an event's key on if all the assets' tables have a signal for it, and otherwise drops it.

    It runs in the API server, which cannot see a project, so it reads the keys that each announcer keeps in its asset's
    state. An announcer stores them before its events, so of two that finish together, at least one sees the other's.
    """

    def __init__(self, assets: Sequence[str]) -> None:
        super().__init__()
        self.assets = list(assets)

    def to_downstream(self, key: str) -> list[str]:
        from airflow.utils.session import create_session

        with create_session(scoped=False) as session:  # the thread's own may be the one that records the event
            return [key] if all(_has_key(asset, key, session) for asset in self.assets) else []

    def serialize(self) -> dict[str, Any]:
        return {"assets": self.assets}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(data["assets"])


def _has_key(asset: str, key: str, session: "Session") -> bool:
    from airflow.models.asset import AssetEvent, AssetModel
    from airflow.state import AssetScope, get_state_backend
    from sqlalchemy import select

    id_ = session.scalar(select(AssetModel.id).where(AssetModel.name == asset, AssetModel.active.has()))
    if id_ is None:
        return False
    state = json.loads(get_state_backend().get(AssetScope(asset_id=id_), SIGNALLED, session=session) or "{}")
    if "keys" in state:
        return key in unpack_keys(state["keys"])
    # Its announcer has yet to store them.
    events = select(AssetEvent.id).where(AssetEvent.asset_id == id_, AssetEvent.partition_key == key)
    return session.scalar(events.limit(1)) is not None


class WapPlugin(AirflowPlugin):
    name = "wap"
    partition_mappers = [SignalledInAllMapper]  # noqa: RUF012
