"""Finds the parts of a column that the paths under `sensitive` name, such as `user.email`."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.sql.types import find_field, is_list

Path = tuple[str, ...]  # the names of struct fields, each inside the last; lists and maps between them have no name
WHOLE: Path = ()


def overlaps(name: str, path: str) -> bool:
    """Tells whether a column or a field is the one at `path`, lies inside it or contains it."""
    one, other = f"{_plain(name)}.", f"{_plain(path)}."
    return one.startswith(other) or other.startswith(one)


def paths_in(column: pa.Field, sensitive: Iterable[str]) -> list[Path]:
    """Returns the sensitive parts of a column. A path that cannot be followed to its end covers all that it reaches."""
    return [path for each in sensitive for path, _ in _resolved(column, each)]


def has_path(schema: pa.Schema, path: str) -> bool:
    return any(found for column in schema for _, found in _resolved(column, path))


def below(paths: Iterable[Path], name: str) -> list[Path]:
    """Returns the rest of each path that leads into this field."""
    return [path[1:] for path in paths if path[:1] == (name,)]


def _plain(path: str) -> str:
    return path.replace("`", "").replace("[]", "").lower()


def _resolved(column: pa.Field, path: str) -> Iterator[tuple[Path, bool]]:
    if overlaps(column.name, path):
        rest = _plain(path)[len(_plain(column.name)) + 1 :]
        yield _followed(column.type, rest.split(".") if rest else [])


def _followed(type_: pa.DataType, names: Sequence[str]) -> tuple[Path, bool]:
    """Returns as much of the path as the type has, and False where a struct lacks the next field."""
    if names and kinds.is_struct(type_):
        if (field := find_field(type_, names[0])) is None:
            return WHOLE, False
        rest, found = _followed(field.type, names[1:])
        return (field.name, *rest), found
    if names and kinds.is_map(type_):
        return _followed(type_.item_type, names)[0], True  # a name that its values lack may be one of its keys
    if names and is_list(type_):
        return _followed(type_.value_type, names)
    return WHOLE, True  # text may be JSON that has the field
