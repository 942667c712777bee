"""The protocols through which features plug into the gate. `wap.api.wiring` lists the features that implement them.

Each method has a default that does nothing, so a feature overrides only those that it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from wap.core.location import Location
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents
from wap.core.model.deferred import BudgetRecord
from wap.core.model.incident import Diagnosis
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import PartitionVersion
from wap.core.model.recipe_step import Step
from wap.core.model.report import CheckResult, Report
from wap.core.profile.model import Profile
from wap.core.profile.mutes import Leniency, Mute

if TYPE_CHECKING:
    from wap.gate.audit.profile import Profiler
    from wap.gate.audit.runner import CheckRunner, Results
    from wap.gate.context import TableContext
    from wap.gate.state.sync import TableState

Steps = Mapping[PartitionKey, Sequence[Step]]


@dataclass(frozen=True)
class Ingested:
    """Staged rows, and what the transform did to them."""

    contents: Contents
    steps: Steps = field(default_factory=dict)
    fault: str | None = None  # why the transform could not run
    erased: Mapping[PartitionKey, int] = field(default_factory=dict)  # counts of the rows that were left out


@dataclass(frozen=True)
class IngestResults:
    """The check results that come from reading and transforming a source, and the anomalies that those explain."""

    results: Mapping[PartitionKey, Sequence[CheckResult]] = field(default_factory=dict)
    mutes: Sequence[Mute] = ()


class BatchTransform(Protocol):
    """Changes a source's rows between staging and the audit."""

    id: str | None = None  # a digest of what it does. Each batch records it, so that a retry can tell it has changed
    aliases: Mapping[str, str] = {}  # the table's name for a column, by the name under which it is sent
    dates: Sequence[str] = ()  # date patterns to read, beside the contract's
    added_columns: Collection[str] = ()  # those that it fills in where a source lacks them
    rewrites: bool = False  # whether `apply` is needed; the rows as they came are then kept too

    def apply(self, raw: Contents, folder: Location, tags: Mapping[str, str]) -> Ingested:
        """Stages the transformed rows in `folder`."""
        return Ingested(raw)

    def judge(self, keys: Collection[PartitionKey], steps: Steps, fault: str | None, folder: str) -> IngestResults:
        """Judges what `apply` did to the batch in the staging folder of that name."""
        return IngestResults()


class NoTransform(BatchTransform):
    """Leaves the rows as they came."""


class AuditContributor(Protocol):
    """Adds to an audit what the batch's rows cannot tell."""

    def results(self, ctx: TableContext, batch: Batch, keys: Collection[PartitionKey]) -> Results:
        """Returns more check results for these partitions."""
        return {}

    def sensitivity(self, ctx: TableContext) -> Leniency:
        """Returns factors for the sensitivity of the anomaly checks, by metric and column."""
        return {}


class CheckScheduler(Protocol):
    """Decides which of one audit's checks run now. The default runs them all."""

    keeps_profiles: bool = True  # False where they are partial, and so must not become history
    defers_diagnosis: bool = False

    def run(
        self, runner: CheckRunner, profiler: Profiler, keys: Sequence[PartitionKey], folder: Location
    ) -> tuple[Results, dict[PartitionKey, Profile]]:
        """Runs the checks and profiles the partitions, in one shared scan."""
        checked, measured = runner.run(keys, profiler.metrics)
        return checked, profiler.profiles(keys, folder, measured)

    def anomalies(self, keys: Sequence[PartitionKey], compare: Callable[[], Results]) -> Results:
        """Runs the anomaly checks, which `compare` does."""
        return compare()

    def record(self, audit: Audit, undiagnosed: Sequence[PartitionKey]) -> BudgetRecord | None:
        """Returns the deferred work, to be stored in the audit's own transaction."""
        return None


class RunEveryCheck(CheckScheduler):
    """Defers nothing."""


class Diagnoser(Protocol):
    """Names the causes of held partitions."""

    def __call__(
        self, ctx: TableContext, batch: Batch, audit: Audit, held: Sequence[PartitionKey], rows: Contents | None
    ) -> Mapping[PartitionKey, Diagnosis]:
        """Returns a diagnosis for each of `held`. `rows` is None where there is no time to look at them."""


@dataclass
class Attempt:
    """The arguments that are needed to make a failed call again."""

    call: str
    batch: str | None = None  # once there is one
    paths: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


class PipelineHook(Protocol):
    """Does more work at fixed points of a call."""

    def validate(self, ctx: TableContext) -> None:
        """Raises UsageError for a fault in the feature's own files, before any work is done."""
        return

    def after_publish(self, ctx: TableContext, batch: Batch, report: Report) -> Report:
        """Follows a run, a micro-batch or `publish`, but no override or recheck. Returns the report, updated."""
        return report

    def before_rollback(self, ctx: TableContext, restored: Iterable[PartitionVersion]) -> None:
        """Receives the versions of partitions that are about to get their signals back."""
        return

    def after_rollback(self, ctx: TableContext) -> bool:
        """Does its work after a rollback, and tells whether that changed any signal."""
        return False

    def on_error(self, ctx: TableContext, attempt: Attempt, error: Exception, seconds: float) -> None:
        """Receives a call that failed because storage, Spark or the ledger did."""
        return


@dataclass(frozen=True)
class Extensions:
    """The features that are plugged in. With none, the gate still writes, audits and publishes."""

    transform: Callable[[TableContext], BatchTransform] = lambda _: NoTransform()
    contributors: Sequence[AuditContributor] = ()
    # Called only for a batch's first audit. Its last argument is that audit's start, by `time.perf_counter`.
    scheduler: Callable[[TableContext, Batch, Contents, TableState, float], CheckScheduler] = lambda *_: RunEveryCheck()
    diagnoser: Diagnoser = lambda *_, **__: {}
    hooks: Sequence[PipelineHook] = ()  # in the order in which they run
