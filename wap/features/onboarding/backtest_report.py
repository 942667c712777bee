"""The report of a backtest: what a contract would have held, beside what happened."""

from dataclasses import dataclass, field
from typing import Any, Literal

from wap.core.model.report import PartitionReport, Report
from wap.core.model.words import counted
from wap.core.printable import printable

_LISTED = 20  # partitions of each kind


@dataclass(frozen=True)
class Trial:
    partition: PartitionReport
    was: Literal["published", "held"] | None  # None for rows that were never sent
    batch: str | None = None  # the one that is held


@dataclass(frozen=True)
class Backtest:
    table: str
    trials: tuple[Trial, ...] = field(repr=False)

    @property
    def newly_held(self) -> tuple[PartitionReport, ...]:
        return tuple(trial.partition for trial in self.trials if trial.partition.held and trial.was != "held")

    @property
    def released(self) -> tuple[PartitionReport, ...]:
        return tuple(trial.partition for trial in self.trials if not trial.partition.held and trial.was == "held")

    def to_json(self) -> dict[str, Any]:
        partitions = [
            {**t.partition.to_json(), "was": t.was, **({"batch": t.batch} if t.batch else {})} for t in self.trials
        ]
        return {**Report(self.table, None, ()).to_json(), "partitions": partitions}

    def __str__(self) -> str:
        held = sum(trial.was == "held" for trial in self.trials)
        noun = "published partition" if self.trials and self.trials[0].was else "partition"
        tried = counted(len(self.trials) - held, noun)
        lines = [f"{self.table}: this contract would have held {len(self.newly_held):,} of {tried}"]
        lines[0] += f", and would pass {len(self.released):,} of the {held:,} held now" if held else ""
        for word, partitions in (("WOULD HOLD", self.newly_held), ("WOULD PASS", self.released)):
            lines += [""] * bool(partitions)
            for partition in partitions[:_LISTED]:
                why = next((f": {check.check}: {check.message}" for check in partition.checks if check.holds), "")
                lines.append(f"{word} {partition.key}{why}")
            lines += [f"and {len(partitions) - _LISTED:,} more; --json has them all"] * bool(partitions[_LISTED:])
        return "\n".join(map(printable, lines))
