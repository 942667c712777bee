"""A recipe, which is a list of operations, and its JSON form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ValidationError

from wap.core.contract.model import Contract
from wap.core.errors import CheckError, UsageError, did_you_mean
from wap.recipe.bounds import Limit
from wap.recipe.draft import Draft
from wap.recipe.operation import NOTES, Operation
from wap.recipe.rows import Deduplicate, Quarantine
from wap.recipe.shape import Add, Cast, Rename
from wap.recipe.texts import Blank, Extract, Split
from wap.recipe.values import Impute, Normalise, Rescale, Swap
from wap.recipe.votes import Vote
from wap.recipe.weighing import Weigh

_ON_COLUMNS = (Rename, Add, Cast)
_ON_VALUES = (Swap, Split, Blank, Extract, Normalise, Rescale, Vote, Weigh)
_LOSING_OR_MAKING = (Deduplicate, Quarantine, Limit, Impute)
# In the order that suits most faults, which also puts the least risky first.
OPERATIONS: Mapping[str, type[Operation]] = {kind.op: kind for kind in (*_ON_COLUMNS, *_ON_VALUES, *_LOSING_OR_MAKING)}
MAX_OPERATIONS = 50  # each is up to three levels of an engine's plan


@dataclass(frozen=True)
class Recipe:
    operations: tuple[Operation, ...] = ()

    def __post_init__(self) -> None:
        if len(self.operations) > MAX_OPERATIONS:
            raise UsageError(f"A recipe has at most {MAX_OPERATIONS} operations. Split it up.")

    @classmethod
    def of(cls, *operations: Operation) -> Self:
        return cls(operations)

    def __len__(self) -> int:
        return len(self.operations)

    def __iter__(self) -> Iterator[Operation]:
        return iter(self.operations)

    def __str__(self) -> str:
        return ", then ".join(map(str, self)) or "change nothing"

    def require_no_sensitive_values(self, contract: Contract) -> None:
        """Refuses a recipe that quotes a sensitive column's values, or moves them into an ordinary column."""
        for each in self:
            each.require_no_leak(contract)
            if each.quotes_values and contract.is_sensitive(column := each.subject or ""):
                raise UsageError(f"{column} is sensitive, and the {each.op} has values of it. Take that step out.")

    def apply(self, draft: Draft) -> Draft:
        for operation in self:
            try:
                operation.apply(draft)
                operation.require_no_leak(draft.resolved.contract)
            except (UsageError, CheckError) as error:
                reason = str(error).removesuffix(".")
                stop = "" if reason.endswith("?") else "."
                raise UsageError(f"The recipe's {operation.op} cannot run: {reason}{stop}") from None
        return draft

    def to_json(self) -> list[dict[str, Any]]:
        return [each.to_json() for each in self]

    @classmethod
    def from_json(cls, stated: Any) -> Self:
        if not isinstance(stated, list):
            raise UsageError('A recipe is a list of operations, such as [{"op": "deduplicate"}].')
        return cls(tuple(_operation(number, each) for number, each in enumerate(stated[: MAX_OPERATIONS + 1], 1)))


def _operation(number: int, stated: Any) -> Operation:
    place, name = f"Operation {number} of the recipe", stated.get("op") if isinstance(stated, dict) else None
    if not isinstance(name, str) or name not in OPERATIONS:
        hint = did_you_mean(str(name), OPERATIONS)
        raise UsageError(f'{place} needs an "op", which is one of {", ".join(OPERATIONS)}.{hint}')
    kind = OPERATIONS[name]
    try:
        return kind.model_validate({key: value for key, value in stated.items() if key != "op"})
    except ValidationError as error:
        first = error.errors()[0]
        key, problem = "".join(map(str, first["loc"][:1])), first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            problem = f"it is not among the keys, which are {', '.join(n for n in kind.model_fields if n not in NOTES)}"
        raise UsageError(f"{place} ({name}{', ' * bool(key)}{key}): {problem}.") from None
