from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import Field

from wap.batch.model import digest
from wap.contract.documents import Document
from wap.recipe.draft import Draft

NOTES = {"changes", "why"}


class Changes(Document):
    """What an operation did to the rows that it was chosen on."""

    rows: Annotated[int, Field(ge=0)]  # that it changed or took out
    of: Annotated[int, Field(ge=1)]


class Operation(Document):
    op: ClassVar[str]  # its name in JSON, and the kind of action that a policy governs
    drops_rows: ClassVar[bool] = False  # a quarantine only marks them

    changes: Changes | None = None
    why: Annotated[str, Field(max_length=2000)] | None = None

    @abstractmethod
    def apply(self, draft: Draft) -> None:
        """Raises UsageError where it does not suit the columns or the contract."""

    @abstractmethod
    def __str__(self) -> str: ...

    @property
    def subject(self) -> str | None:
        """The column that it is for."""
        return getattr(self, "column", None)

    @property
    def quotes_values(self) -> bool:
        """Whether it has values of its column in it."""
        return False

    @property
    def id(self) -> str:
        """Equal for those that do the same, whatever their notes say."""
        return digest(self.op, self.model_dump(mode="json", exclude_defaults=True, exclude=NOTES))[:12]

    def to_json(self) -> dict[str, Any]:
        stated = self.model_dump(mode="json", exclude_defaults=True)
        return {"op": self.op, **dict(sorted(stated.items(), key=lambda item: item[0] in NOTES))}
