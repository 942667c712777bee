"""The base class of a recipe's operations."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import Field

from wap.core.contract.documents import Document
from wap.core.contract.model import Contract
from wap.core.contract.paths import overlaps
from wap.core.errors import UsageError
from wap.core.model.batch import digest
from wap.recipe.draft import Draft

NOTES = {"changes", "why"}


class Changes(Document):
    """The count of rows that an operation touched, out of those that it was chosen on."""

    rows: Annotated[int, Field(ge=0)]  # that it changed or took out
    of: Annotated[int, Field(ge=1)]


class Operation(Document):
    op: ClassVar[str]  # its name in JSON, and the kind of action that a policy governs
    drops_rows: ClassVar[bool] = False  # a quarantine only marks them

    changes: Changes | None = None
    why: Annotated[str, Field(max_length=2000)] | None = None

    @abstractmethod
    def apply(self, draft: Draft) -> None:
        """Adds the operation to the draft. Raises UsageError if it does not suit the columns or the contract."""

    @abstractmethod
    def __str__(self) -> str: ...

    @property
    def subject(self) -> str | None:
        """The column that the operation works on, if any."""
        return getattr(self, "column", None)

    @property
    def quotes_values(self) -> bool:
        """Tells whether the operation contains values of its column."""
        return False

    @property
    def target(self) -> str | None:
        """The column that it moves its own column's values into, if any."""
        return None

    def require_no_leak(self, contract: Contract) -> None:
        """Refuses to move the values of a sensitive column into one that is not."""
        if (column := self.subject) and (target := self.target):
            inside = (path[len(column) :] if overlaps(column, path) else None for path in contract.sensitive)
            for needed in (f"{target}{rest}" for rest in inside if rest is not None):
                if not any(f"{needed}.".lower().startswith(f"{path}.".lower()) for path in contract.sensitive):
                    raise UsageError(
                        f"{column} is sensitive, and the {self.op} moves its values into {target}, which is not. "
                        f"List {needed} under sensitive"
                    )

    @property
    def id(self) -> str:
        """A digest that is equal for operations that do the same, whatever their notes say."""
        return digest(self.op, self.model_dump(mode="json", exclude_defaults=True, exclude=NOTES))[:12]

    def to_json(self) -> dict[str, Any]:
        stated = self.model_dump(mode="json", exclude_defaults=True)
        return {"op": self.op, **dict(sorted(stated.items(), key=lambda item: item[0] in NOTES))}
