"""The repair policy in `conf/policy.yml`, which says what wap may do by itself."""

from collections.abc import Collection
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from wap.core.contract.documents import Document, parse_document, read_text
from wap.core.contract.durations import Duration
from wap.core.contract.model import Tier
from wap.core.errors import did_you_mean
from wap.core.model.batch import digest
from wap.core.model.repair import ADAPTING, CONTAINING, REPLAY, RETRY, ROLLBACK
from wap.recipe.model import OPERATIONS

POLICY = Path("conf/policy.yml")
TOP_TIER: Tier = "gold"
CHANGING = (ROLLBACK, *ADAPTING, *OPERATIONS)  # they publish other values than the source sent
ACTIONS = (RETRY, REPLAY, *CHANGING, *CONTAINING)


class Stance(StrEnum):
    """How far wap may go with an action, from the freest to the strictest."""

    EXECUTE = "execute"
    RECOMMEND = "recommend"
    OBSERVE = "observe"
    ESCALATE = "escalate"


class Autonomy(Document):
    after: Annotated[int, Field(ge=0)] = 3  # repairs in a row that were kept; one can be luck
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.9


class Policy(Document):
    version: Annotated[int, Field(ge=0)] = 0
    tiers: dict[Tier, dict[str, Stance]] = Field(default_factory=dict)
    autonomy: Autonomy = Autonomy()
    quarantine: Duration = timedelta(days=30)

    @field_validator("tiers")
    @classmethod
    def _known_actions(cls, tiers: dict[Tier, dict[str, Stance]]) -> dict[Tier, dict[str, Stance]]:
        for name in (name for stances in tiers.values() for name in stances if name not in ("default", *ACTIONS)):
            advice = did_you_mean(name, ACTIONS) or f" They are {', '.join(ACTIONS)} and default"
            raise ValueError(f"there is no action named {name}.{advice}")
        return tiers

    @classmethod
    def of(cls, root: Path) -> "Policy":
        path = root / POLICY
        return parse_document(cls, read_text(path), path) if path.exists() else cls()

    @property
    def label(self) -> str:
        """The policy's version, with a digest that shows an edit which left the version alone."""
        return f"{self.version}-{digest(self.model_dump(mode='json'))[:8]}"

    def stance(self, tier: Tier, actions: Collection[str]) -> Stance:
        """Returns the strictest stance on these actions. `default` never makes a containing action automatic."""
        stated = self.tiers.get(tier, {})
        usual = stated.get("default", Stance.RECOMMEND)
        unless_named = Stance.RECOMMEND if usual is Stance.EXECUTE else usual  # containing is a choice of its own
        stances = (stated.get(action, unless_named if action in CONTAINING else usual) for action in actions)
        return max(stances, key=list(Stance).index)

    def acts_alone(self, tier: Tier) -> bool:
        """Tells whether wap ever does more for this tier than wait for a person."""
        return any(stance is not Stance.RECOMMEND for stance in self.tiers.get(tier, {}).values())
