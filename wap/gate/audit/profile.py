"""Profiles partitions, from the scan that they share with the checks and from a sample of each."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from wap.core.checks.model import Aggregate
from wap.core.errors import CheckError, PermanentError
from wap.core.location import Location
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.profile.build import ScanMetrics, build_profile, partial_profile, scan_metrics, with_exact_stats
from wap.core.profile.model import Profile
from wap.core.profile.sample_stats import describe_samples
from wap.gate.audit.measure import Measured, Scanner
from wap.gate.audit.sampling import Samples, glimpses_of, head_sample, samples_of
from wap.gate.audit.threads import in_threads

log = logging.getLogger(__name__)
_LOT_CELLS = 250_000  # described at once; many more would not stay in the processor's cache
_PROGRESS_EVERY = 100  # partitions


class Profiler:
    def __init__(self, scanner: Scanner, scanned: ScanMetrics, *, whole: bool = True) -> None:
        self._scanner, self.scanned, self._whole = scanner, scanned, whole
        self.metrics: list[Aggregate] = [metric for own in self.scanned.values() for metric in own.values()]

    def only(self, columns: Collection[str]) -> "Profiler":
        """Returns a profiler of some columns. Its profiles serve for a verdict on those, and never for history."""
        return Profiler(self._scanner, {name: self.scanned[name] for name in columns}, whole=False)

    def profiles(
        self, keys: Sequence[PartitionKey], folder: Location, measured: Measured
    ) -> dict[PartitionKey, Profile]:
        """Builds each partition's profile from a sample and from `measured`, a scan that included `metrics`."""
        scanner, profiles = self._scanner, {}
        for fault in (values[metric] for values in measured.values() for metric in self.metrics):
            if isinstance(fault, CheckError):
                raise PermanentError(f"The rows could not be read: {fault}. Mend them, and send them again.")
        filled = [key for key in keys if scanner.rows.rows(key)]
        samples = samples_of(scanner, filled, folder) if self._whole else glimpses_of(scanner, filled, self.scanned)
        hidden = scanner.scope.hidden

        def described(lot: Mapping[PartitionKey, pa.Table]) -> Iterator[tuple[PartitionKey, Profile]]:
            return zip(lot, describe_samples([*lot.values()], hidden), strict=True)

        for some in in_threads(described, _in_lots(samples)):
            for key, sampled in some:
                profile = with_exact_stats(sampled, scanner.rows.rows(key), self.scanned, measured[key], hidden)
                profiles[key] = profile if self._whole else partial_profile(profile)
                if len(profiles) % _PROGRESS_EVERY == 0:
                    log.info("Profiled %d of %d partitions", len(profiles), len(keys))
        return profiles

    def with_row_hashes(self, profiles: Mapping[PartitionKey, Profile]) -> dict[PartitionKey, Profile]:
        """Gives partial profiles enough hashes to tell whether their rows were sent before."""
        scanner, found = self._scanner, {}
        assert isinstance(scanner.rows, StagedRows)
        for key, profile in profiles.items():
            sample = head_sample(scanner, scanner.rows, key)
            found[key] = replace(profile, row_hashes=build_profile(1, {}, {}, sample, scanner.scope.hidden).row_hashes)
        return found


def _in_lots(samples: Samples) -> Iterator[dict[PartitionKey, pa.Table]]:
    lot, cells = {}, 0
    for key, sample in samples:
        lot[key], cells = sample, cells + len(sample) * sample.num_columns
        if cells >= _LOT_CELLS:
            yield lot
            lot, cells = {}, 0
    yield lot


def profiles_of(scanner: Scanner, keys: Sequence[PartitionKey], folder: Location) -> dict[PartitionKey, Profile]:
    """Profiles partitions with a scan of their own."""
    profiler = Profiler(scanner, scan_metrics(scanner.scope))
    return profiler.profiles(keys, folder, scanner.measure(profiler.metrics, keys))
