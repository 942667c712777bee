"""Signals become asset events here and nowhere else, whoever published.

Airflow records a task's events in the transaction that marks it a success. The cursor is kept in those events, so
no crash can come between announcing a partition and remembering it. An asset watcher could not do that: its state
is stored apart from its events, which also have no partition key.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException, TaskDeferralTimeout

import wap
from wap.airflow.assets import partitions_asset, table_asset
from wap.airflow.keys import SIGNALLED, keys_of, pack_keys
from wap.airflow.news import Mark, News, news, settled
from wap.airflow.waiting import ProjectSensor, ProjectTrigger

_MARK = "wap_mark"
_EVENTS_SEARCHED = 50  # the last one has the mark, unless people have added events by hand
_START = datetime(2020, 1, 1, tzinfo=UTC)  # with none, the second run gets the first one's date and is never made
_DEFAULTS: dict[str, Any] = {
    # A quiet table's run ends as skipped, and the next one takes up any new version of the DAG.
    "timeout": timedelta(days=1),
    "soft_fail": True,
    # A failed run is followed by another at once. Retrying, even a UsageError, puts a pause between them.
    "retries": 10,
    "retry_delay": timedelta(minutes=1),
}


def announcer(table: str, *, dag_id: str | None = None, **options: Any) -> DAG:
    """Returns the DAG that sends a table's asset events. A table must have only one. `options` go to its task."""
    dag_id = dag_id or f"{table}_announcer"
    description = f"Gives each published partition of {table} an asset event."
    with DAG(dag_id, schedule="@continuous", start_date=_START, max_active_runs=1, description=description) as dag:
        WapAnnouncer(task_id="announce", table=table, **{**_DEFAULTS, **options})
    return dag


class NewsTrigger(ProjectTrigger):
    def find(self, project: "wap.Project", /, **sought: Any) -> tuple[News, list[str]]:
        """Returns the news, and the keys that are signalled once it is announced. Waits if neither needs storing."""
        table, mark, complete = project.table(sought["table"]), Mark.from_json(sought["mark"]), sought["complete"]
        found, stored = news(table, mark, complete=complete), sought.get("withdrawal")
        if found.signals:
            mark = Mark(found.signals[-1].cursor, found.signals[-1].at)
        elif stored is not None and found.withdrawal in (0, stored):
            raise wap.NotSignalled(f"{table.name} has no new signal.")
        return found, [keys_of([dict(key.parts)])[0][0] for key in settled(table, mark, complete=complete)]


class WapAnnouncer(ProjectSensor):
    """Waits for a table's new signals, and sends an asset event for each.

    `since` leaves out earlier signals at the first start. `complete` leaves out partitions that may get more rows.
    """

    def __init__(self, *, table: str, since: datetime | None = None, complete: bool = False, **kwargs: Any) -> None:
        assets = [table_asset(table), partitions_asset(table)]
        super().__init__(inlets=assets[:1], outlets=assets, max_active_tis_per_dag=1, **kwargs)
        self.table, self.complete = table, complete
        self.since = since and since.replace(tzinfo=since.tzinfo or UTC)

    def trigger(self, context: Context, **where: Any) -> NewsTrigger:
        stored: Any = context["asset_state_store"][partitions_asset(self.table)].get(SIGNALLED, {})
        sought = {"mark": self._mark(context), "withdrawal": stored.get("withdrawal"), "complete": self.complete}
        return NewsTrigger(**where, table=self.table, **sought)

    def finish(self, found: tuple[News, list[str]], context: Context) -> list[str] | None:
        new, signalled = found
        state: Any = {"keys": pack_keys(signalled), "withdrawal": new.withdrawal}
        context["asset_state_store"][partitions_asset(self.table)].set(SIGNALLED, state)
        if not (given := new.signals):
            return None
        keys, naming = keys_of([dict(change.key.parts) for change in given])
        whole, each = (context["outlet_events"][asset(self.table)] for asset in (table_asset, partitions_asset))
        whole.extra = {_MARK: Mark(given[-1].cursor, given[-1].at).to_json(), "signals": [c.to_json() for c in given]}
        each.extra = naming
        each.add_partitions(keys)
        self.log.info("Announcing %s", "; ".join(str(change.key) for change in given))
        return keys

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """Skips the task only on a timeout. A sensor's `soft_fail` would also hide a trigger that cannot run."""
        try:
            return BaseOperator.resume_execution(self, next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            raise AirflowSkipException(f"{self.table} has had no new signal.") from None

    def _mark(self, context: Context) -> Any:
        """Returns the last mark. The asset's state keeps a copy, as `airflow db clean` removes old events."""
        asset = table_asset(self.table)
        events: Any = context["inlet_events"][asset]
        copy = context["asset_state_store"][asset]
        for event in events.ascending(False).limit(_EVENTS_SEARCHED):
            if mark := (event.extra or {}).get(_MARK):
                copy.set(_MARK, mark)
                return mark
        return copy.get(_MARK) or Mark(at=self.since).to_json()
