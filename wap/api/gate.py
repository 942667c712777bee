"""The calls that bring rows into a table."""

from typing import Any

from wap.adapters.sources import is_dataframe
from wap.api.calls import Calls, Named, Names, announced
from wap.api.outcomes import storage_errors, unless_held
from wap.core.model.report import Report
from wap.features.budget import settle
from wap.features.monitoring.outages import Attempt, recording_failure
from wap.features.repair import repair
from wap.gate import recheck, validate
from wap.gate.audit import audit, check
from wap.gate.state.sync import sync_ledger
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
        ctx = self._context(data=data)
        validate.validate(ctx, parameters or {}, on_engine=True)
        options = write.WriteOptions(partition, batch_id, mode, complete, provenance_of(ctx, data, code, inputs))
        attempt = Attempt("run", None, options.provenance.paths, {**options.options, "parameters": parameters})
        with recording_failure(ctx, attempt):
            batch = write.write(ctx, data, options)
            attempt.batch = batch.id
            reports = repair.publish_and_mend(ctx, batch, audit.audit(ctx, batch, parameters or {}))
            return unless_held(settle.with_settled_checks(ctx, reports))[0]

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
        ctx = self._context(data=data)
        options = write.WriteOptions(partition, batch_id, mode, complete, provenance_of(ctx, data, code, inputs))
        with recording_failure(ctx, Attempt("write", None, options.provenance.paths, options.options)):
            batch = write.write(ctx, data, options)
        if is_dataframe(data):
            self._written_on[batch.id] = ctx.engine
        return batch.id

    @announced
    def audit(self, batch: str, *, parameters: Named = None) -> Report:
        ctx = self._context(batch=batch)
        staged = ctx.batch(batch)
        validate.validate(ctx, parameters or {}, on_engine=False)
        with recording_failure(ctx, Attempt("audit", batch)):
            judged = audit.audit(ctx, staged, parameters or {})
            return audit.report_on(staged, judged, sync_ledger(ctx, judged.partitions))

    @announced
    def publish(self, batch: str) -> Report:
        """Publishes what passed. Audits first if that has not been done under today's contract and suites."""
        ctx = self._context(batch=batch)
        staged = ctx.batch(batch)
        with recording_failure(ctx, Attempt("publish", batch)):
            reports = repair.publish_and_mend(ctx, staged, audit.current_audit(ctx, staged))
            return settle.with_settled_checks(ctx, reports)[0]

    @announced
    def complete(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits appended partitions as wholes, and marks those that pass as complete."""
        return recheck.complete(self._context(), partition, parameters or {})

    @storage_errors
    def check(self, data: Any, *, partition: Named = None, parameters: Named = None) -> Report:
        """A report on the rows by themselves, with nothing stored: for unit tests."""
        return check.check(self._context(data=data), data, partition, parameters or {})
