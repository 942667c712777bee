"""Writes a value as a cell of a text file."""

import json
from typing import Any

from wap.core.model.report import plain


def as_text(value: Any) -> str | None:
    value = plain(value)
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False).removesuffix(".0")
