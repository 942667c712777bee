"""Runs all of an audit's hard checks, and the soft checks that the budget's controller chooses."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta

from wap.core.checks.model import Check, Metric
from wap.core.contract.budget import Budget
from wap.core.location import Location
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, Mode, StagedRows, schema_version
from wap.core.model.deferred import BudgetRecord, DeferredWork, WorkKind
from wap.core.model.partition import PartitionKey
from wap.core.model.report import DEFERRED, CheckResult, Kind, Status
from wap.core.profile.model import Profile
from wap.features.budget import offers
from wap.features.budget.choice import Choice, Controller, Option, Signs, Situation, choose
from wap.features.budget.footers import footer_stats
from wap.features.budget.learning import Memory
from wap.features.budget.offers import ANOMALY, OLD_ROWS, Offers, anomaly_finds, anomaly_in, cells_of, shares_scan
from wap.features.budget.spending import BudgetRun
from wap.features.monitoring.deadlines import timetable
from wap.gate.audit.measure import Measured, Scanner
from wap.gate.audit.profile import Profiler
from wap.gate.audit.required import required_columns
from wap.gate.audit.runner import CheckRunner, Results
from wap.gate.context import TableContext
from wap.gate.extensions import CheckScheduler, RunEveryCheck
from wap.gate.state.sync import TableState

Profiles = dict[PartitionKey, Profile]


def scheduler_for(
    ctx: TableContext,
    batch: Batch,
    contents: Contents,
    state: TableState,
    began: float,
    controller: Controller = choose,
) -> CheckScheduler:
    """Returns the budget's scheduler where the contract has a budget and the batch allows one."""
    is_budgeted = ctx.contract.budget and _may_defer(batch, state)
    return BudgetScheduler(ctx, batch, contents, began, controller) if is_budgeted else RunEveryCheck()


def _may_defer(batch: Batch, state: TableState) -> bool:
    # Only a full audit can vouch for rows that have no signal, or tell new failures from overridden ones.
    joined = map(state.history, state.past_versions if batch.mode.adds else ())
    doubtful = any(not each.signal or any(entry.decided_by for entry in each.since_replacement) for each in joined)
    return not (batch.is_repair or batch.group or batch.complete or batch.mode is Mode.RECHECK or doubtful)


def source_of(batch: Batch) -> str:
    """Names a batch's source by its folder, as files with random names would each look like a new source."""
    return min(batch.provenance.folders, default=batch.provenance.source)


class BudgetScheduler(CheckScheduler):
    """Schedules the checks of one audit. `began` is that audit's start, by `time.perf_counter`."""

    def __init__(
        self, ctx: TableContext, batch: Batch, contents: Contents, began: float, controller: Controller
    ) -> None:
        assert ctx.contract.budget is not None
        self._budget: Budget = ctx.contract.budget
        self._ctx, self._batch, self._contents = ctx, batch, contents
        self._began, self._controller, self._own_seconds = began, controller, 0.0
        self._timings: dict[str, tuple[float, float]] = {}
        self._found: dict[str, bool] = {}
        self._columns: list[str] | None = None  # that anomalies are looked for in
        self.keeps_profiles = False

    def run(
        self, runner: CheckRunner, profiler: Profiler, keys: Sequence[PartitionKey], folder: Location
    ) -> tuple[Results, Profiles]:
        """Runs the hard checks and the chosen soft ones. The profiles that it returns may be partial."""
        scanner, soft = runner.scanner, [check for check in runner.checks if check.soft and check.metrics]
        hard = dict.fromkeys(metric for check in runner.checks if not check.soft for metric in check.metrics)
        measured = scanner.measure([metric for metric in hard if not shares_scan(metric)], keys)
        with self._own_time():
            offered = self._decide(scanner, profiler, keys, soft, hard)
            chosen = set(self._choice.chosen)
            running = [check for check in soft if check.id in chosen]
            columns = [name for name in offered.scanned if anomaly_in(name) in chosen]
            is_partial = ANOMALY not in chosen
            self.defers_diagnosis = any(not each.part_of and each.id not in chosen for each in self._situation.options)
        profiler = profiler.only(columns) if is_partial else profiler
        stages = {check.id: [m for m in check.metrics if not shares_scan(m) and m not in hard] for check in running}
        shared = [*hard, *(metric for check in running for metric in check.metrics), *profiler.metrics]
        for stage, metrics in {offers.SCAN: list(filter(shares_scan, shared)), **stages}.items():
            self._measure(scanner, stage, metrics, measured)
        left_out = {check.id for check in soft} - chosen
        results = {key: [self._result(c, measured[key], left_out) for c in runner.checks] for key in keys}
        for place, check in enumerate(runner.checks):
            if check.soft and check.id in chosen:
                self._found[check.id] = any(results[key][place].status is not Status.PASS for key in keys)
        is_decided = all(any(result.holds for result in found) for found in results.values())
        looks = columns or chosen & {ANOMALY, OLD_ROWS, anomaly_in(None)}
        if not looks or (is_decided and (is_partial or left_out)):
            return results, {}
        self.keeps_profiles, self._columns = not is_partial, columns if is_partial else list(offered.scanned)
        glimpsed = len(columns) * sum(map(scanner.rows.rows, keys))
        with self._timed(*((offers.GLIMPSE, glimpsed) if is_partial else (offers.SAMPLE, offered.sample_cells()))):
            profiles = profiler.profiles(keys, folder, measured)
        return results, profiler.with_row_hashes(profiles) if OLD_ROWS in chosen else profiles

    def anomalies(self, keys: Sequence[PartitionKey], compare: Callable[[], Results]) -> Results:
        """Runs the chosen anomaly checks. A partial profile can fail or warn, but it cannot pass."""
        found: Results = {}
        if self._columns is not None and self._ctx.contract.anomalies.enabled:
            with self._timed(offers.HISTORY, len(keys) * (len(self._columns) + 1)):
                found = compare()
            self._found |= anomaly_finds((each for own in found.values() for each in own), self._columns)
        if self.keeps_profiles:
            return found
        kind = Kind.ANOMALY if self._ctx.contract.anomalies.enabled else Kind.PROFILE
        skipped = CheckResult(kind, None, Status.SKIPPED, self._why_skipped(), evidence={DEFERRED: ANOMALY})
        if self._columns is not None:
            looked = ", ".join(["the row count", *self._columns])
            skipped = replace(skipped, message=f"{skipped.message}. So far it has looked only at {looked:.500}")
        reported = (Status.FAIL, Status.WARN)
        return {key: [*(each for each in found.get(key, ()) if each.status in reported), skipped] for key in keys}

    def record(self, audit: Audit, undiagnosed: Sequence[PartitionKey]) -> BudgetRecord:
        """Learns from the audit and lists the deferred work, which is due at once if no call is likely in time."""
        memory, situation, within = self._memory, self._situation, self._budget.settle_within
        with self._own_time():
            due = audit.at + (within if audit.at.timestamp() - memory.last_at < within.total_seconds() else timedelta())
            left = [(key, WorkKind.CHECKS) for key, each in audit.partitions.items() if each.deferred]
            left += [(key, WorkKind.DIAGNOSIS) for key in undiagnosed]
            options, held = situation.options, any(each.held for each in audit.partitions.values())
            ran = {*self._found, *([ANOMALY] if self.keeps_profiles else [])}
            memory.learn_choice(self._choice.level, [each.id for each in options], ran, audit.at.timestamp())
            memory.learn_costs(self._timings, {stage for each in options for stage in each.cells})
            memory.learn_finds(self._found)
            memory.learn_verdict(source_of(self._batch), held)
            if self._stats and not held:
                memory.outlines = memory.outlines.with_(audit.id, self._stats)
        seconds = round(time.perf_counter() - self._began, 6), round(self._own_seconds, 6)
        spending = BudgetRun(audit.batch, audit.at, situation, self._choice, *seconds)
        deferred = [DeferredWork(audit.id, key, kind, audit.batch, due) for key, kind in left]
        return BudgetRecord(spending.to_row(), memory.to_json(), deferred)

    def _decide(
        self,
        scanner: Scanner,
        profiler: Profiler,
        keys: Sequence[PartitionKey],
        soft: Sequence[Check],
        hard: Collection[Metric],
    ) -> Offers:
        ctx = self._ctx
        self._memory = memory = Memory.from_json(ctx.ledger.budgets.memory())
        self._stats = stats = footer_stats(self._contents.staged, scanner.scope.hidden)
        drift = memory.outlines.drift(stats)
        offered = Offers(scanner, profiler.scanned, keys, drift, memory.records)
        options: list[Option] = [*offered.of_checks(soft, hard)]
        options += offered.of_profile(judged=ctx.contract.anomalies.enabled)
        # Only for a batch that echoes an earlier one, as a part of a sound batch may have more old rows than usual.
        if ctx.contract.anomalies.enabled and isinstance(scanner.rows, StagedRows) and memory.outlines.echoes(stats):
            options.append(offered.of_old_rows())
        spent, (slack, haste) = time.perf_counter() - self._began, self._time_to_deadline(scanner.scope.now)
        expected = required_columns(ctx, ctx.snapshot(), self._batch.schema)
        changed = bool(expected) and schema_version(expected) != schema_version(self._batch.schema)
        distrust = memory.distrust(source_of(self._batch))
        drifted = max([*drift.values(), *(each.drift for each in options)])
        signs = Signs(drifted, memory.recent, distrust, float(changed), haste)
        scan = cells_of(scanner, filter(shares_scan, hard), keys)
        seconds, to_do = min(self._budget.time.total_seconds(), slack), {offers.SCAN: scan} if scan else {}
        state = memory.level, memory.steady, memory.audits
        self._situation = Situation(seconds, spent, to_do, options, memory.costs, signs, *state)
        self._choice: Choice = self._controller(self._situation)
        return offered

    def _time_to_deadline(self, now: datetime) -> tuple[float, float]:
        """Returns the seconds until the next deadline, and the share of the time allowed for it that has passed."""
        if (times := timetable(self._ctx.contract)) is None:
            return self._budget.time.total_seconds(), 0
        left = times.next_deadline(now) - now
        return left.total_seconds(), round(1 - left / times.deadline, 4) if left < times.deadline else 0

    def _measure(self, scanner: Scanner, stage: str, metrics: list[Metric], measured: Measured) -> None:
        keys = list(measured)
        with self._timed(stage, cells_of(scanner, metrics, keys)):
            for key, values in scanner.measure(metrics, keys).items():
                measured[key] |= values

    def _result(self, check: Check, values: Mapping[Metric, object], left_out: set[str]) -> CheckResult:
        if check.id in left_out:
            return check.result_of(Status.SKIPPED, self._why_skipped(), evidence={DEFERRED: check.id})
        return check.result(values)

    def _why_skipped(self) -> str:
        why = f"the budget of {self._situation.seconds:g} s, at a risk of {self._choice.risk:.0%}"
        return f"it was left out for {why}, and runs after publication"

    @contextmanager
    def _timed(self, stage: str, cells: float) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._timings[stage] = time.perf_counter() - start, cells

    @contextmanager
    def _own_time(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._own_seconds += time.perf_counter() - start
