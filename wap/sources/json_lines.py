"""JSON Lines, read as text like any loose file, so that no number is rounded on its way to the contract's type."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from wap.batch.columns import Wanted
from wap.errors import UsageError
from wap.sources.model import Stream
from wap.sources.text import Record, lines, text_stream


class _Number(str):
    """A number's own digits."""


def read_json_lines(path: Path, name: str, wanted: Wanted) -> Stream:
    is_quoted: dict[str, bool] = {}
    for _, fields, _ in _objects(path, name, wanted):
        for column, value in fields.items():
            is_quoted[column] = is_quoted.get(column) or type(value) is str
    names = list(is_quoted)

    def records() -> Iterator[Record]:
        for number, fields, size in _objects(path, name, wanted):
            values = map(fields.get, names)
            yield number, [v if v is None or isinstance(v, str) else _as_json(v) for v in values], size

    if not names:
        raise UsageError(f"{name} has no records. Check that it was written in full.")
    return replace(
        text_stream(names, records(), name, wanted), quoted=frozenset(filter(is_quoted.get, names)), sparse=True
    )


def _objects(path: Path, name: str, wanted: Wanted) -> Iterator[tuple[int, dict[str, Any], int]]:
    decoder = json.JSONDecoder(
        parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=_object
    )
    for number, line in enumerate(lines(path, name, wanted.contract.format), start=1):
        if not line.strip():
            continue
        try:
            fields = decoder.decode(line)
            if not isinstance(fields, dict):
                raise ValueError("it is not an object")
            if "\\ud" in line.lower():
                _as_json(fields).encode()  # half of a surrogate pair is not text
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", None) or getattr(error, "reason", error)
            raise UsageError(f"{name}, line {number}: {reason}. Write one JSON object on each line.") from None
        yield number, fields, len(line)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(key)}:{_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
