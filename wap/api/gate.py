"""The calls that bring rows into a table."""

from typing import Any

from wap.adapters.sources import is_dataframe
from wap.api.calls import Calls, Named, Names, announced
from wap.api.outcomes import storage_errors, unless_held
from wap.core.model.report import Report
from wap.features.budget import settle
from wap.features.monitoring.outages import Attempt, noting_failure
from wap.features.repair import repair
from wap.gate import recheck, validate
from wap.gate.audit import audit, check
from wap.gate.state.sync import catch_up
from wap.gate.write import write
from wap.gate.write.provenance import provenance_of


class GateCalls(Calls):
    @announced
    def run(
        self,
        data: Any,
        *,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
        parameters: Named = None,
        code: str | None = None,
        inputs: Names | None = None,
    ) -> Report:
        """Writes, audits and publishes. Raises `Held` if any partition was held, once the others are published."""
        workspace = self._workspace(data=data)
        validate.validate(workspace, parameters or {}, on_engine=True)
        sending = write.Sending(partition, batch_id, mode, complete, provenance_of(workspace, data, code, inputs))
        attempt = Attempt("run", None, sending.provenance.paths, {**sending.options, "parameters": parameters})
        with noting_failure(workspace, attempt):
            batch = write.write(workspace, data, sending)
            attempt.batch = batch.id
            reports = repair.publish_and_mend(workspace, batch, audit.audit(workspace, batch, parameters or {}))
            return unless_held(settle.settled(workspace, reports))[0]

    @announced
    def write(
        self,
        data: Any,
        *,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
        code: str | None = None,
        inputs: Names | None = None,
    ) -> str:
        """Stages a batch, and returns its id. `code` is the job's version, and `inputs` the tables that it read."""
        workspace = self._workspace(data=data)
        sending = write.Sending(partition, batch_id, mode, complete, provenance_of(workspace, data, code, inputs))
        with noting_failure(workspace, Attempt("write", None, sending.provenance.paths, sending.options)):
            batch = write.write(workspace, data, sending)
        if is_dataframe(data):
            self._written_on[batch.id] = workspace.engine
        return batch.id

    @announced
    def audit(self, batch: str, *, parameters: Named = None) -> Report:
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        validate.validate(workspace, parameters or {}, on_engine=False)
        with noting_failure(workspace, Attempt("audit", batch)):
            judged = audit.audit(workspace, staged, parameters or {})
            return audit.report_on(staged, judged, catch_up(workspace, judged.partitions))

    @announced
    def publish(self, batch: str) -> Report:
        """Publishes what passed. Audits first if that has not been done under today's contract and suites."""
        workspace = self._workspace(batch=batch)
        staged = workspace.batch(batch)
        with noting_failure(workspace, Attempt("publish", batch)):
            reports = repair.publish_and_mend(workspace, staged, audit.current_audit(workspace, staged))
            return settle.settled(workspace, reports)[0]

    @announced
    def complete(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits appended partitions as wholes, and marks those that pass as complete."""
        return recheck.complete(self._workspace(), partition, parameters or {})

    @storage_errors
    def check(self, data: Any, *, partition: Named = None, parameters: Named = None) -> Report:
        """A report on the rows by themselves, with nothing stored: for unit tests."""
        return check.check(self._workspace(data=data), data, partition, parameters or {})
