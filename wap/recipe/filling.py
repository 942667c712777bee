"""The operation that stands in for a column which a source no longer sends."""

from typing import Annotated

import pyarrow as pa
from pydantic import AfterValidator

from wap.core.model.columns import require_usable_names
from wap.core.sql.types import find_field, parse_type, type_name
from wap.recipe.draft import Draft
from wap.recipe.operation import Operation


class Add(Operation):
    op = "add"
    column: str
    type: Annotated[str, AfterValidator(lambda name: type_name(parse_type(name)))]

    def __str__(self) -> str:
        return f"leave {self.column} null where it is not sent"

    def apply(self, draft: Draft) -> None:
        require_usable_names([self.column])
        if not find_field(draft.schema, self.column):
            draft.add(pa.field(self.column, parse_type(self.type)))
