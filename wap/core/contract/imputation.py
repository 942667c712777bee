"""The `impute` settings of a contract, which say how a repair may fill in a column's nulls."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wap.core.contract.documents import Document, short_form

IMPUTED = "wap_imputed"  # the column that names, in each row, the columns that were filled in
Method = Literal["median", "mode", "best", "value"]  # best: whichever a recipe's step names
Constant = bool | int | Annotated[float, Field(allow_inf_nan=False)] | str


class Imputation(Document):
    by: Method = "value"
    value: Constant | None = None
    up_to: Annotated[float, Field(gt=0, le=1)] = 0.05  # of a partition's rows; more is the source's fault

    _short_form = short_form("by", str)

    @model_validator(mode="after")
    def _has_one_method(self) -> Self:
        if (self.by == "value") != (self.value is not None):
            raise ValueError("give median, mode, best or a value, such as {value: 0}")
        return self
