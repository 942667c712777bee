"""The sensor that waits for signals, and its trigger."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

import wap
from wap.airflow.operators import Named
from wap.airflow.waiting import ProjectSensor, ProjectTrigger


class SignalTrigger(ProjectTrigger):
    def find(self, project: "wap.Project", /, **sought: Any) -> dict[str, list[dict[str, Any]]]:
        found, absent = {}, []
        for table, partition in sought["signals"].items():  # all of them, so that no wait hides a wrong name
            try:
                signals = project.table(table).signalled(partition=partition, complete=sought["complete"])
                found[table] = [signal.to_json() for signal in signals]
            except wap.NotSignalled as error:
                absent.append(str(error))
        if absent:
            raise wap.NotSignalled("; ".join(absent))
        return found


class WapSignalSensor(ProjectSensor):
    """Waits until all the partitions named are safe to read at once, and returns their signals by table.

    `signals` is {table: partition}, such as {"orders": {"day": ["2024-03-01", "2024-03-02"]}, "shops": {}}.
    """

    template_fields = (*ProjectSensor.template_fields, "signals")

    def __init__(self, *, signals: Mapping[str, Named], complete: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.signals, self.complete = signals, complete

    def trigger(self, context: Context, **where: Any) -> SignalTrigger:
        tables = self.signals if isinstance(self.signals, Mapping) else {}
        if not tables or not all(isinstance(partition, Mapping | None) for partition in tables.values()):
            raise AirflowFailException('Write signals as {table: partition}: {"orders": {"day": "2024-03-01"}}')
        signals = {table: _as_text(partition or {}) for table, partition in tables.items()}
        return SignalTrigger(**where, signals=signals, complete=self.complete)

    def refuse(self, error: wap.UsageError) -> Exception:
        return AirflowFailException(str(error))


def _as_text(partition: Mapping[str, Any]) -> dict[str, list[str | None]]:
    """Returns the partition's values as text, which Airflow stores exactly in a trigger's arguments."""
    from wap.core.model.partition import spell

    listed = {name: value if isinstance(value, list | tuple | set) else [value] for name, value in partition.items()}
    for name in (name for name, values in listed.items() if not values):
        raise AirflowFailException(f"The sensor is given no value of {name}. Give it one or more.")
    return {name: [spell(value) for value in values] for name, values in listed.items()}
