"""The record of one audit under a budget: what the controller knew, what it chose, and the time taken."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wap.core.model.report import plain
from wap.features.budget.choice import Choice, Situation, choose


@dataclass(frozen=True)
class BudgetRun:
    batch: str
    at: datetime
    situation: Situation
    choice: Choice
    seconds: float  # up to the verdict
    controller_seconds: float  # of those, to read the signs and the memory, to choose and to learn

    @property
    def replays(self) -> bool:
        """Whether the recorded situation gives the recorded choice."""
        return choose(self.situation) == self.choice

    @property
    def left_out(self) -> list[str]:
        return [each.id for each in self.situation.options if not each.part_of and each.id not in self.choice.chosen]

    def to_row(self) -> dict[str, Any]:
        return {**vars(self), "situation": vars(self.situation), "choice": vars(self.choice)}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "BudgetRun":
        chosen = Situation.from_json(row["situation"]), Choice(**row["choice"])
        return cls(row["batch"], row["at"], *chosen, row["seconds"], row["controller_seconds"])

    def to_json(self) -> dict[str, Any]:
        fields = {
            "batch": self.batch,
            "at": plain(self.at),
            "signs": self.situation.signs._asdict(),
            **vars(self.choice),
        }
        timed = {
            "budget": self.situation.seconds,
            "seconds": self.seconds,
            "controller_seconds": self.controller_seconds,
        }
        return {**fields, "left_out": self.left_out, **timed, "replays": self.replays}
