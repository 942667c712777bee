"""Profiles partitions, from the scan that they share with the checks and from a sample of each."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from wap.core.checks.model import Aggregate
from wap.core.errors import CheckError, PermanentError
from wap.core.location import Location
from wap.core.model.batch import StagedRows
from wap.core.model.partition import PartitionKey
from wap.core.profile.build import ScanMetrics, build_profile, partial_profile, scan_metrics
from wap.core.profile.model import Profile
from wap.gate.audit.measure import Measured, Scanner
from wap.gate.audit.sampling import glimpses_of, head_sample, samples_of

log = logging.getLogger(__name__)
_PROGRESS_EVERY = 100  # partitions


class Profiler:
    def __init__(self, scanner: Scanner, part: ScanMetrics | None = None) -> None:
        self._scanner, self._whole = scanner, part is None
        self.scanned = scan_metrics(scanner.scope) if part is None else part
        self.metrics: list[Aggregate] = [metric for own in self.scanned.values() for metric in own.values()]

    def only(self, columns: Collection[str]) -> "Profiler":
        """Returns a profiler of some columns. Its profiles serve for a verdict on those, and never for history."""
        return Profiler(self._scanner, {name: self.scanned[name] for name in columns})

    def profiles(
        self, keys: Sequence[PartitionKey], folder: Location, measured: Measured
    ) -> dict[PartitionKey, Profile]:
        """Builds each partition's profile from a sample and from `measured`, a scan that included `metrics`."""
        scanner, profiles = self._scanner, {}
        for fault in (values[metric] for values in measured.values() for metric in self.metrics):
            if isinstance(fault, CheckError):
                raise PermanentError(f"The rows could not be read: {fault}. Mend them, and send them again.")
        filled = [key for key in keys if scanner.rows.rows(key)]
        build = build_profile if self._whole else partial_profile
        samples = samples_of(scanner, filled, folder) if self._whole else glimpses_of(scanner, filled, self.scanned)
        for key, sample in samples:
            profiles[key] = build(scanner.rows.rows(key), self.scanned, measured[key], sample, scanner.scope.hidden)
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


def profiles_of(scanner: Scanner, keys: Sequence[PartitionKey], folder: Location) -> dict[PartitionKey, Profile]:
    """Profiles partitions with a scan of their own."""
    profiler = Profiler(scanner)
    return profiler.profiles(keys, folder, scanner.measure(profiler.metrics, keys))
