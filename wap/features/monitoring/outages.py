"""Records calls that failed because a service did. One that is not made good before someone looks is an incident."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.events import Event
from wap.core.errors import ServiceError, WapError
from wap.core.model.batch import Batch
from wap.core.model.incident import Cause, MissingData
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.report import plain
from wap.core.model.words import clock, counted
from wap.gate.context import TableContext
from wap.gate.extensions import Attempt, PipelineHook
from wap.gate.state.sync import sync_ledger

FAILED = "call_failed"
_SUCCESSES = {
    "write": "batch_written",
    "audit": "batch_audited",
    "run": "batch_published",
    "publish": "batch_published",
}
_RECENT_EVENTS, _ERROR_CHARACTERS, _ERRORS_SHOWN = 50, 300, 3


class RecordFailures(PipelineHook):
    """Leaves an event for each failed call, with what it takes to make the call again."""

    def on_error(self, ctx: TableContext, attempt: Attempt, error: Exception, seconds: float) -> None:
        with suppress(WapError, OSError):  # it may be the ledger that is down
            details = {"error": str(error)[:_ERROR_CHARACTERS], "seconds": round(seconds, 1)}
            ctx.ledger.events.add(FAILED, {**plain(vars(attempt)), **details})


def failures_since_publishing(ledger: Ledger) -> list[Event]:
    published = ledger.events.last(["batch_published"])
    return [each for each in ledger.events.last([FAILED], _RECENT_EVENTS) if not published or each.id > published[0].id]


def describe_failures(failures: Sequence[Event]) -> str:
    runs = [(error, len(list(same))) for error, same in groupby(each.details["error"] for each in failures)]
    errors = "; then ".join(f"{error}{f' ({times} times)' * (times > 1)}" for error, times in runs[-_ERRORS_SHOWN:])
    return f"{counted(len(failures), 'call')} failed since {clock(failures[0].at)}: {errors}"


def unresolved(ctx: TableContext, failures: Sequence[Event]) -> Iterator[tuple[MissingData, Cause]]:
    """Yields the missing data and its cause, once for each batch or source whose failure is not yet made good."""
    attempts: dict[str, list[Event]] = {}
    for failure in failures:
        attempts.setdefault(failure.details["batch"] or str(failure.details["paths"]), []).append(failure)
    for same in attempts.values():
        if (key := _still_awaited(ctx, same[-1])) is not None:
            call = {name: same[-1].details[name] for name in ("call", "batch", "paths", "options")}
            cause = Cause("infrastructure", None, describe_failures(same), (), 0.95)
            yield MissingData(key, same[0].at, None, call), cause


def _still_awaited(ctx: TableContext, failure: Event) -> PartitionKey | None:
    """Returns the first partition that a failed call has yet to bring, or the empty key where that is not known."""
    call, id_ = failure.details["call"], failure.details["batch"]
    later = ctx.ledger.events.after(failure.id, {_SUCCESSES[call], "batch_audited"}, _RECENT_EVENTS)
    batch, audit = (ctx.ledger.batches.find(id_), ctx.ledger.audits.latest(id_)) if id_ else (None, None)
    if batch is None or audit is None:
        declared = Selection.of(failure.details["options"].get("partition"), ctx.contract.partition_by)
        keys = declared.whole_keys(ctx.contract.partition_by)
        others = (ctx.ledger.batches.find(event.details["batch"]) for event in later)
        if any(other and (other.id == id_ or _is_same_source(other, failure, keys)) for other in others):
            return None
        return keys[0] if len(keys) == 1 else PartitionKey()
    if call == "audit" and any(event.details["batch"] == id_ for event in later):
        return None
    passed = [key for key, partition in audit.partitions.items() if not partition.held]
    try:
        state = sync_ledger(ctx, passed)
    except (ServiceError, OSError):  # the outage goes on
        return next(iter(passed), None)

    def has_come(key: PartitionKey) -> bool:
        history = state.history(key)
        # A job that sends a frame again makes a new batch.
        twins = (e for e, rows in history.additions() if e.mode.adds and rows == audit.kept(key) and e.at > failure.at)
        return bool(history.published(batch, audit) or history.superseding(batch) or any(twins))

    return next((key for key in passed if not has_come(key)), None)


def _is_same_source(batch: Batch, failure: Event, declared: Sequence[PartitionKey]) -> bool:
    return batch.declared >= set(declared) if declared else list(batch.provenance.paths) == failure.details["paths"]
