"""Adds the causes outside a held partition's rows: what changed around it, and what like incidents proved to be."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import median

from wap.core.checks.plan import plan_checks
from wap.core.errors import WapError
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents
from wap.core.model.incident import Cause, Diagnosis, causes_of
from wap.core.model.partition import PartitionKey
from wap.core.model.report import CheckResult, Kind
from wap.core.model.timeline import in_time_order
from wap.core.model.words import counted
from wap.features.incidents.learning import rank_causes, weigh_by_feedback
from wap.features.monitoring.deadlines import watch_upstream
from wap.features.monitoring.outages import describe_failures, failures_since_publishing
from wap.features.monitoring.upstream import Upstream
from wap.gate.audit.in_place import TableRows
from wap.gate.audit.runner import CheckRunner, scanner_of
from wap.gate.context import TableContext

log = logging.getLogger(__name__)
_RECENT = 20  # publications, whose batches show what is usual
_PROVEN = 2  # publications, after which a version of the job is no longer new
_ODD_DURATION, _NOTICEABLE_SECONDS = 4, 5  # times the median, either way; a short job's time is mostly noise
_OF_A_BROKEN_RUN = ("rows_lost", "segment_lost", "duplicates")  # what a job that died midway, or ran twice, leaves


def diagnose_held(
    ctx: TableContext, batch: Batch, audit: Audit, held: Sequence[PartitionKey], rows: Contents | None
) -> dict[PartitionKey, Diagnosis]:
    """Ranks the causes that each held partition's rows show, together with those outside its rows."""
    if not held:
        return {}
    from wap.features.diagnosis.diagnose import diagnose

    shown = diagnose(ctx, rows, audit, [key for key in held if not audit.partitions[key].vacated]) if rows else {}
    found = {key: tuple(shown.get(key) or causes_of(audit.partitions[key].checks)) for key in held}
    try:
        watch_upstream(ctx)
        outside = _OutsideCauses(ctx, batch, audit)
        return {key: outside.diagnosis(key, own) for key, own in found.items()}
    except (WapError, OSError) as error:  # the verdicts must be stored all the same
        log.warning("Causes outside the rows were not looked for: %s", error)
        return {key: Diagnosis(own) for key, own in found.items()}


class _OutsideCauses:
    def __init__(self, ctx: TableContext, batch: Batch, audit: Audit) -> None:
        self._ctx, self._batch, self._audit = ctx, batch, audit
        self._upstream, self._past = Upstream(ctx), ctx.ledger.incidents.with_feedback()
        self._failures = failures_since_publishing(ctx.ledger)
        events = ctx.ledger.events.last(["batch_published"], _RECENT)
        published = (ctx.ledger.batches.find(id_) for id_ in dict.fromkeys(e.details["batch"] for e in events))
        self._earlier = [each for each in published if each and each.rows and each.id != batch.id and not each.repairs]

    def diagnosis(self, key: PartitionKey, shown: Sequence[Cause]) -> Diagnosis:
        failed = [check for check in self._audit.partitions[key].checks if check.holds]
        if circuit := next((check for check in failed if check.kind in (Kind.CIRCUIT, Kind.STALE_INPUT)), None):
            others = (cause for cause in shown if cause.kind not in ("upstream", "unknown"))
            return Diagnosis((Cause("upstream", None, circuit.message, (), 1), *others), circuit.observed)
        lead = self._upstream.lead(key, failed)
        outside = [lead.cause] if lead else []
        outside += [*self._contract_change(failed), *self._broken_run(shown), *self._source_change()]
        outside += list(self._code_change(outside))
        causes = weigh_by_feedback(rank_causes([*shown, *outside]), self._past)
        return Diagnosis(causes, lead.root if lead and causes[0].kind == "upstream" else None)

    def _code_change(self, others: Sequence[Cause]) -> Iterator[Cause]:
        code, before = self._batch.provenance.code, [each.provenance.code for each in self._earlier]
        # Another file's digest is that of another job, such as a backfill, and not of an earlier version.
        before = [each for each in before if each and code and each.rpartition("@")[0] == code.rpartition("@")[0]]
        previous = next((each for each in reversed(before) if each != code), None)
        if not code or not previous or before.count(code) >= _PROVEN:
            return
        rivals = [f"{other.kind} would explain it too" for other in others if (other.confidence or 0) >= 0.8]
        # A job that is new each time, such as a notebook, tells little by being new.
        rivals += ["the job changes with most batches"] * (len(before) >= 4 and len(set(before)) > len(before) / 2)
        passed = before.count(code) + sum(not partition.held for partition in self._audit.partitions.values())
        doubts = [f"this version has also made {counted(passed, 'partition')} that passed"] * bool(passed)
        confidence = round((0.68 if passed else 0.85) * 0.65 ** len(rivals), 2)
        evidence = f"the job's version is {code}, and was {previous}"
        yield Cause("code_change", None, evidence, (*rivals, *doubts), confidence)

    def _contract_change(self, failed: Sequence[CheckResult]) -> Iterator[Cause]:
        if (retried := self._last_good_rechecked) is None:
            return
        key, failing = retried
        if same := [check for check in failed if check.identity in failing]:
            evidence = f"the contract has changed, and {key}, which passed before, would fail {same[0].check} too"
            yield Cause("contract_change", same[0].column, evidence, (), 0.95)
        else:
            against = (f"{key} would still pass those checks",)
            yield Cause("contract_change", None, "the contract has changed", against, 0.1)

    @cached_property
    def _last_good_rechecked(self) -> tuple[PartitionKey, set[object]] | None:
        """The last partition that passed under an earlier contract, and the checks that it would now fail."""
        ctx, table = self._ctx, self._ctx.snapshot()
        signals = {key: signal for key, signal in ctx.ledger.signals.current().items() if not signal.overridden_by}
        if table is None or not signals:
            return None
        signal = signals[in_time_order(signals)[-1]]
        if ctx.ledger.versions.of([signal.key])[signal.key][-1].terms in ("", self._audit.terms):
            return None
        rows = TableRows(table, tuple(signal.key.columns), {signal.key: {"": signal.rows}}, 0)
        scanner = scanner_of(ctx, rows, signal.signalled_at, self._audit.parameters)
        results, _ = CheckRunner(scanner, plan_checks(ctx.resolved, scanner.scope)).run([signal.key])
        return signal.key, {each.identity for each in results[signal.key] if each.holds}

    def _broken_run(self, shown: Sequence[Cause]) -> Iterator[Cause]:
        signs = [describe_failures(self._failures)] if self._failures else []
        seconds, usual = self._batch.provenance.seconds, [s for each in self._earlier if (s := each.provenance.seconds)]
        if seconds and len(usual) >= 3 and abs(seconds - (typical := median(usual))) > _NOTICEABLE_SECONDS:
            is_odd = not 1 / _ODD_DURATION < seconds / typical < _ODD_DURATION
            signs += [f"writing it took {seconds:.0f} s, against a usual {typical:.0f} s"] * is_odd
        if signs:
            fits = shown[0].kind in _OF_A_BROKEN_RUN
            confidence = (0.7 if self._failures else 0.4) if fits else 0.15
            against = () if fits else (f"a broken run does not leave {shown[0].kind}",)
            yield Cause("infrastructure", None, "; ".join(signs), against, confidence)

    def _source_change(self) -> Iterator[Cause]:
        usual = {folder for each in self._earlier for folder in each.provenance.folders}
        if len(self._earlier) >= 3 and len(usual) == 1 and self._batch.provenance.folders - usual:
            evidence = f"it came from {self._batch.source}, and the last batch from {self._earlier[-1].source}"
            yield Cause("upstream", None, evidence, ("only the folder is known to differ",), 0.3)
