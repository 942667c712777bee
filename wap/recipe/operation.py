from abc import abstractmethod
from typing import ClassVar

from wap.contract.documents import Document
from wap.recipe.draft import Draft


class Operation(Document):
    op: ClassVar[str]  # its name in JSON, and the kind of action that a policy governs

    @abstractmethod
    def apply(self, draft: Draft) -> None:
        """Raises UsageError where it does not suit the columns or the contract."""

    @abstractmethod
    def __str__(self) -> str: ...
