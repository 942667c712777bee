"""The `changes` of a contract, which say how to read a change feed."""

from typing import Annotated

from pydantic import AfterValidator, Field

from wap.core.contract.documents import Document, Names
from wap.core.sql.user_sql import parse_condition

VALID_FROM, VALID_TO = "valid_from", "valid_to"
CHANGE_TYPE = "_change_type"
ADDED_BY_DELTA = (CHANGE_TYPE, "_commit_version", "_commit_timestamp")


def _vetted(sql: str | None) -> str | None:
    if sql is not None:
        parse_condition(sql)
    return sql


class Changes(Document):
    order_by: Annotated[Names, Field(min_length=1)]
    delete_when: Annotated[str | None, AfterValidator(_vetted)] = None
    left_out: Names = Field(default=(), alias="except")  # columns of the feed that the table does not get
    history: bool = False

    def leaves_out(self, column: str) -> bool:
        return column.lower() in {name.lower() for name in (*self.left_out, *ADDED_BY_DELTA)}
