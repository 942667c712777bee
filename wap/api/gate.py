"""The calls that bring rows into a table, or take them back."""

from typing import Any

from wap.api.calls import Calls, Named, Names, announced
from wap.api.outcomes import storage_errors, unless_held
from wap.batch.partition import PartitionKey
from wap.publication import Decision
from wap.sources import is_dataframe
from wap.steps import validate
from wap.steps.auditing import audit, reaudit, recheck
from wap.steps.budgeting import settle
from wap.steps.publishing import override, rollback
from wap.steps.publishing.reconcile import catch_up
from wap.steps.repairing import repair
from wap.steps.starting import adopt, shadow
from wap.steps.watching.outages import Attempt, noting_failure
from wap.steps.writing import write
from wap.steps.writing.provenance import provenance_of
from wap.verdict.report import Report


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
    def override(self, batch: str, *, partition: Named = None, by: str, reason: str, one_off: bool = False) -> Report:
        """Publishes held partitions on a named person's decision."""
        workspace = self._workspace(batch=batch)
        return override.override(workspace, workspace.batch(batch), partition, Decision(by, reason, one_off))

    @announced
    def discard(self, batch: str, *, partition: Named = None, by: str, reason: str) -> list[PartitionKey]:
        """Gives up held partitions on a named person's decision, which closes their incidents."""
        workspace = self._workspace()
        return override.discard(workspace, workspace.batch(batch), partition, Decision(by, reason))

    @announced
    def rollback(self, *, partition: Named = None, batch: str | None = None, by: str = "", reason: str = "") -> Report:
        """Takes partitions, or all that a batch published, back to their previous publications."""
        return rollback.rollback(self._workspace(), partition, batch, Decision(by, reason))

    @announced
    def complete(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits appended partitions as wholes, and marks those that pass as complete."""
        return recheck.complete(self._workspace(), partition, parameters or {})

    @announced
    def recheck(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits the table's partitions that have no signal as they stand, and signals those that pass."""
        return recheck.recheck(self._workspace(), partition, parameters or {})

    @announced
    def reaudit(self) -> list[Report]:
        """Audits the held partitions again, oldest first, and publishes those that pass. A report for each batch."""
        return list(reaudit.reaudit(self._workspace()))

    @announced
    def adopt(self) -> Report:
        """Profiles and signals, as they stand, the partitions of the Delta table that have no signal."""
        return adopt.adopt(self._workspace())

    @announced
    def shadow(self, *, again: bool = False, parameters: Named = None) -> Report:
        """Audits what others have written since the last call, and holds nothing. `again` adds those that failed."""
        return shadow.shadow(self._workspace(), parameters or {}, again=again)

    @storage_errors
    def check(self, data: Any, *, partition: Named = None, parameters: Named = None) -> Report:
        """A report on the rows by themselves, with nothing stored: for unit tests."""
        return audit.check(self._workspace(data=data), data, partition, parameters or {})

    def validate(self, *, parameters: Named = None) -> int:
        """Raises `UsageError` for a broken contract or suite, and otherwise returns the number of checks."""
        return validate.validate(self._workspace(), parameters or {}, on_engine=True)
