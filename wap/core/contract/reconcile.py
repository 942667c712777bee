"""The `reconcile` entries of a contract, which compare its figures with another table's."""

import math
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field, PlainValidator

from wap.core.contract.documents import Document, Names
from wap.core.sql.aggregates import parse_summary


class Tolerance(NamedTuple):
    size: float = 0
    is_percent: bool = False  # of the other table's figure

    def __str__(self) -> str:
        return f"{self.size:.12g}{'%' * self.is_percent}"


def _tolerance(stated: object) -> Tolerance:
    text = str(stated).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise ValueError("write the greatest difference as a number, such as 0.01, or as a share, such as 0.1%")
    return Tolerance(size, text.endswith("%"))


def _aggregate(sql: str) -> str:
    if parse_summary(sql) is None:
        raise ValueError("it must be an aggregate, such as sum(amount) or count(*)")
    return sql


class Reconciliation(Document):
    table: str = Field(alias="with")
    this: Annotated[str, AfterValidator(_aggregate)]
    that: Annotated[str, AfterValidator(_aggregate)]
    by: Names = ()
    tolerance: Annotated[Tolerance, PlainValidator(_tolerance)] = Tolerance()
    on_fail: Literal["hold", "warn"] = "hold"
