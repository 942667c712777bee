"""The methods that write, audit and publish."""

from typing import Any

from wap.adapters.sources import is_dataframe
from wap.api.calls import Calls, Named, Names, notifies_receivers, storage_errors, unless_held
from wap.core.model.report import Report
from wap.features.budget import settle
from wap.features.reading.query_source import as_rows
from wap.gate import pipeline, recheck
from wap.gate.audit import check
from wap.gate.pipeline import Job
from wap.gate.write.write import WriteOptions


class GateCalls(Calls):
    @notifies_receivers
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
        """Writes, audits and publishes the rows, and returns the report. The options are as for `write`.

        Raises `Held` if any partition fails its audit. The partitions that passed are published first.
        """
        ctx, options = self._context(data=data), WriteOptions(partition, batch_id, mode, complete)
        with as_rows(ctx, data, partition) as rows:
            return unless_held(pipeline.run([Job(ctx, rows, code, inputs)], options, parameters or {}))[0]

    @notifies_receivers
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
        """Stages the rows as a batch, and returns its id.

        `batch_id` names the write, so that sending it again is a retry. `mode` is replace, append or merge, and
        overrides the contract's. `complete` says that no more rows are expected for these partitions. `code` is the
        job's version and `inputs` are the tables that it read, which help to diagnose an incident.
        """
        ctx, options = self._context(data=data), WriteOptions(partition, batch_id, mode, complete)
        with as_rows(ctx, data, partition) as rows:
            batch = pipeline.write_batch(Job(ctx, rows, code, inputs), options)
        if is_dataframe(data):
            self._batch_engines[batch.id] = ctx.engine
        return batch.id

    @notifies_receivers
    def audit(self, batch: str, *, parameters: Named = None) -> Report:
        """Runs the checks on a staged batch, and opens an incident for each partition that is held."""
        ctx = self._context(batch=batch)
        return pipeline.audit_batch(ctx, ctx.ledger.batch(batch), parameters or {})

    @notifies_receivers
    def publish(self, batch: str, *, partition: Named = None) -> Report:
        """Publishes the partitions that passed, or the named ones. Audits first if the last audit is out of date."""
        ctx = self._context(batch=batch)
        return pipeline.publish_batch(ctx, ctx.ledger.batch(batch), partition)

    @notifies_receivers
    def complete(self, *, partition: Named = None, parameters: Named = None) -> Report:
        """Audits appended partitions as a whole, and marks those that pass as complete."""
        return recheck.complete(self._context(), partition, parameters or {})

    @storage_errors
    def check(self, data: Any, *, partition: Named = None, parameters: Named = None) -> Report:
        """Runs the checks on these rows alone, and returns the report. It stores nothing, so it suits unit tests."""
        with as_rows(ctx := self._context(data=data), data, partition) as rows:
            return check.check(ctx, rows, partition, parameters or {})

    @notifies_receivers
    def settle(self) -> Report:
        """Runs the checks that the time budget deferred. A partition that fails one loses its signal."""
        return settle.settle(self._context())
