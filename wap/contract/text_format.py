"""The `format` of a contract."""

import codecs
from typing import Annotated, Literal

from pydantic import Field, field_validator

from wap.contract.documents import Document, Names


class TextFormat(Document):
    """How text files are written, where they cannot say so themselves."""

    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: str = "utf-8-sig"
    nulls: Names = ()
    dates: Names = ()
    decimal: Literal[".", ","] | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        except LookupError:
            raise ValueError("this is not a known encoding. Use one such as utf-8, utf-16 or cp1252") from None
