"""The bases of the sensor and the announcer, which poll a project on a worker or a triggerer."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowSensorTimeout, AirflowSkipException
from airflow.triggers.base import BaseTrigger, TriggerEvent

import wap
from wap.airflow.hook import Folder, WapHook
from wap.airflow.operators import as_text

POKE_SECONDS = 30  # a look costs a few queries and a listing of the Delta log


class ProjectTrigger(BaseTrigger):
    """Polls a project. Airflow stores its arguments, so they name the connection and hold nothing from it."""

    def __init__(
        self, *, wap_conn_id: str | None, project: str | None, engine: str | None, every: float, **sought: Any
    ):
        super().__init__()
        self.wap_conn_id, self.project, self.engine = wap_conn_id, project, engine
        self.every, self.sought = every, sought
        self._waiting_for = ""

    def find(self, project: "wap.Project", /, **sought: Any) -> Any:
        """Returns what is waited for, or raises NotSignalled while there is nothing to find."""
        raise NotImplementedError

    def look(self) -> Any:
        """Calls `find` once, and returns None for not yet. Like `wap wait`, it waits out an outage."""
        try:
            project = WapHook(self.wap_conn_id, project=self.project, engine=self.engine).get_conn()
            return self.find(project, **self.sought)
        except wap.NotSignalled as error:
            if str(error) != self._waiting_for:
                self.log.info("Waiting: %s", error)
            self._waiting_for = str(error)
        except wap.ServiceError as error:
            self.log.warning("Waiting: %s", error)
        return None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        where = {"wap_conn_id": self.wap_conn_id, "project": self.project, "engine": self.engine}
        return f"{type(self).__module__}.{type(self).__name__}", {**where, "every": self.every, **self.sought}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            # The worker has just looked. Airflow also fails a task that is woken before that worker has gone.
            await asyncio.sleep(self.every)
            while await asyncio.to_thread(self.look) is None:
                await asyncio.sleep(self.every)
        except wap.UsageError as error:
            yield TriggerEvent({"refused": f"On the triggerer: {error}"})
        else:
            yield TriggerEvent({"refused": None})


class ProjectSensor(BaseSensorOperator):
    """A sensor that looks again when its trigger wakes it, as a signal can be withdrawn while the task is queued."""

    template_fields: Sequence[str] = ("wap_conn_id", "project", "engine")

    def __init__(
        self,
        *,
        wap_conn_id: str | None = None,
        project: Folder = None,
        engine: str | None = None,
        deferrable: bool = True,
        poke_interval: float | timedelta = POKE_SECONDS,
        **kwargs: Any,
    ) -> None:
        super().__init__(poke_interval=poke_interval, **kwargs)
        self.wap_conn_id, self.project, self.engine = wap_conn_id, as_text(project), engine
        self.deferrable = deferrable

    def trigger(self, context: Context, **where: Any) -> ProjectTrigger:
        raise NotImplementedError

    def finish(self, found: Any, context: Context) -> Any:
        """Returns the task's result, or None to go on waiting."""
        return found

    def refuse(self, error: wap.UsageError) -> Exception:
        """Returns the exception that the task fails with."""
        return error

    def poke(self, context: Context) -> PokeReturnValue:
        try:
            found = self._trigger(context).look()
        except wap.UsageError as error:
            raise self.refuse(error) from None
        result = None if found is None else self.finish(found, context)
        return PokeReturnValue(result is not None, result)

    def execute(self, context: Context) -> Any:
        if not self.deferrable or self.reschedule:
            return super().execute(context)
        return self.resume(context, deadline=time.time() + self.timeout)

    def resume(self, context: Context, deadline: float, event: dict[str, Any] | None = None) -> Any:
        if event and event["refused"]:
            raise self.refuse(wap.UsageError(event["refused"]))
        if not (poked := self.poke(context)):
            self._sleep(self._trigger(context), deadline)
        return poked.xcom_value

    def _sleep(self, trigger: ProjectTrigger, deadline: float) -> None:
        if (left := deadline - time.time()) <= 0:
            ending = AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout
            raise ending(f"No signal came in {self.timeout:g} s.")
        self.defer(
            trigger=trigger, method_name="resume", kwargs={"deadline": deadline}, timeout=timedelta(seconds=left)
        )

    def _trigger(self, context: Context) -> ProjectTrigger:
        where = {"wap_conn_id": self.wap_conn_id, "project": self.project, "engine": self.engine}
        return self.trigger(context, **where, every=self.poke_interval)
