"""The `format` of a contract."""

import codecs
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer

from wap.core.contract.documents import Document, as_list


def _require_text(word: Any) -> Any:
    if not isinstance(word, str):
        raise ValueError('YAML does not take this for text. Put it in quotes, as in "NULL" or "-999"')
    return word


def _date_pattern(pattern: str) -> str:
    """Refuses a pattern that loses something: strptime fills in what is left out, and drops a zone's name."""
    directives = set(re.findall("%(.)", pattern))
    if not directives & set("YyGcx"):
        raise ValueError('it has no year. Write it as for strptime, as in "%d/%m/%Y"')
    if "I" in directives and "p" not in directives:
        raise ValueError("%I needs %p. For a 24-hour clock, use %H")
    if "Z" in directives:
        raise ValueError("%Z would drop the zone. Use %z for an offset, or write UTC")
    try:
        datetime.strptime(datetime(2024, 3, 1, tzinfo=UTC).strftime(pattern), pattern)
    except (ValueError, re.error):
        raise ValueError('strptime cannot read with it. Write each part once, as in "%d/%m/%Y"') from None
    return pattern


def _delimiter(stated: Any) -> Any:
    if stated in ('"', "\r", "\n"):
        raise ValueError('a quote or a line break cannot separate fields. Use one such as ";" or tab')
    return "\t" if stated in ("tab", r"\t") else stated


def _encoding(stated: str) -> str:
    try:
        "".encode(stated)  # not every codec is for text
        return "utf-8-sig" if codecs.lookup(stated).name == "utf-8" else stated
    except (LookupError, ValueError):
        raise ValueError("this is not a known encoding. Use one such as utf-8, utf-16 or cp1252") from None


# Unlike `Names`, these tell letter cases apart: %y is not %Y.
Words = Annotated[tuple[Annotated[str, BeforeValidator(_require_text)], ...], BeforeValidator(as_list)]
Patterns = Annotated[tuple[Annotated[str, AfterValidator(_date_pattern)], ...], BeforeValidator(as_list)]


class TextFormat(Document):
    """The way that text files are written, as far as they cannot say so themselves."""

    delimiter: Annotated[Annotated[str, Field(min_length=1, max_length=1)] | None, BeforeValidator(_delimiter)] = None
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8-sig"
    nulls: Words = ()
    dates: Patterns = ()
    decimal: Literal[".", ","] | None = None
    quotes: bool = True
    totals: Literal["drop", "keep"] | None = None

    @property
    def quote(self) -> str | None:
        return '"' if self.quotes else None

    @model_serializer(mode="wrap")
    def _without_later_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out two defaults, as batch ids digest this, and ids made without those keys must stay the same."""
        return dict(item for item in dump(self).items() if item not in (("quotes", True), ("totals", None)))
