"""Lays parts of YAML files over each other, and remembers the file and the line of each value."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import PrivateAttr, ValidationError

from wap.core.contract.documents import Document, Place, line_of, long_form, model_at, parse_yaml, problem, refusal
from wap.core.contract.variables import VARIABLE, expand
from wap.core.errors import UnsetVariable


@dataclass(frozen=True)
class Origin:
    """Where a value is stated. The line is looked up only once it is printed, as that parses the file again."""

    path: Path
    text: str
    place: Place

    @property
    def line(self) -> int:
        return line_of(self.text, self.place)

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


@dataclass(frozen=True)
class Layer:
    """The keys and values that one file, or one part of it, states."""

    path: Path
    text: str  # of the whole file
    content: Mapping[Any, Any]
    within: Place = ()

    @classmethod
    def parse(cls, path: Path, text: str) -> Self:
        return cls(path, text, {})._holding(parse_yaml(text, path), ())

    def part(self, key: str) -> Self:
        return self._holding(self.content.get(key), (*self.within, key))

    def origin(self, *place: str | int) -> Origin:
        return Origin(self.path, self.text, (*self.within, *place))

    def depth_of(self, place: Place) -> int:
        """Returns how many steps of the place it states."""
        value: Any = self.content
        for depth, step in enumerate(place):
            if not isinstance(value, dict) or step not in value:
                return depth
            value = value[step]
        return len(place)

    def _holding(self, content: Any, within: Place) -> Self:
        if not isinstance(content, dict | None):
            name = f"{'.'.join(map(str, within))}: " if within else ""
            raise refusal([f"{Origin(self.path, self.text, within)}: {name}it should hold keys and values."])
        return type(self)(self.path, self.text, content or {}, within)


class Layered(Document):
    """A document that is made of layers. Mappings merge, a later layer wins, and null takes an inherited key out."""

    # The places, with * for any key, whose variables are not filled in as the document is read.
    unfilled: ClassVar[tuple[str, ...]] = ()
    # The places that take text as well as numbers and booleans, so that a variable's value is read as JSON.
    untyped: ClassVar[tuple[str, ...]] = ()

    _layers: Sequence[Layer] = PrivateAttr(())
    _content: Mapping[Any, Any] = PrivateAttr({})

    @classmethod
    def of_layers(cls, layers: Sequence[Layer], variables: Mapping[str, str]) -> Self:
        """Merges the layers, fills in variables, and refuses each fault by the file and the line that has it."""
        unset: dict[Place, UnsetVariable] = {}

        def fill(text: str, place: Place) -> Any:
            if not VARIABLE.search(text) or is_under(place, cls.unfilled):
                return text
            try:
                filled = expand(text, _origin(layers, place), variables)
            except UnsetVariable as error:
                unset[place] = error
                return text
            return _scalar(filled) if VARIABLE.fullmatch(text) and is_under(place, cls.untyped) else filled

        content = map_texts(cls.merged(layers), fill)
        try:
            document = cls.model_validate(content)
        except ValidationError as error:
            own = [e for e in error.errors() if not any(_overlap(e["loc"], place) for place in unset)]
            if own:
                raise refusal([_placed(layers, e["loc"], problem(e, cls)) for e in own]) from None
        if unset:
            raise UnsetVariable("\n".join(map(str, unset.values())))
        document._layers, document._content = layers, content
        return document

    @classmethod
    def merged(cls, layers: Sequence[Layer]) -> dict[Any, Any]:
        content: dict[Any, Any] = {}
        for layer in layers:
            content = _overlaid(content, layer.content, cls, ())
        return content

    @property
    def layers(self) -> Sequence[Layer]:
        return self._layers

    @property
    def content(self) -> Mapping[Any, Any]:
        """What the layers state together, with variables filled in."""
        return self._content

    def origin(self, *place: str | int) -> Origin | str:
        """Returns where the value at that place is stated."""
        return _origin(self._layers, place) if self._layers else ".".join(map(str, place))


def _overlaid(under: Any, over: Any, model: type[Document], place: Place) -> Any:
    if not isinstance(over, dict):
        return over
    if not isinstance(under, dict | bool):  # settings over `anomalies: false` mean that the checks are wanted
        under = long_form(model_at(model, place), under)
    merged = dict(under) if isinstance(under, dict) else {}
    for key, value in over.items():
        if key not in merged:
            merged[key] = value
        elif value is None:
            del merged[key]
        else:
            merged[key] = _overlaid(merged[key], value, model, (*place, key))
    return merged


def _placed(layers: Sequence[Layer], place: Place, fault: str) -> str:
    """Says where a fault is. One that lies between keys goes by those that its words name, which may be inherited."""
    if place:
        return f"{_origin(layers, place)}: {fault}"
    stated = {key for layer in layers for key in layer.content}
    origins = {key: _origin(layers, (key,)) for key in re.findall(r"\w+", fault) if key in stated}
    own = next((each for each in origins.values() if each.path == layers[-1].path), layers[-1].origin())
    inherited = (f" {key} is from {each}." for key, each in origins.items() if each.path != own.path)
    return f"{own}: {fault}{''.join(inherited)}"


def _origin(layers: Sequence[Layer], place: Place) -> Origin:
    """Returns the last layer that states the place or, failing that, the most of it."""
    depths = [layer.depth_of(place) for layer in layers]
    last = len(layers) - 1
    for position in range(last, -1, -1):
        depth = depths[position]
        is_replaced = depth and not isinstance(_value(layers[position].content, place[:depth]), dict)
        if depth == len(place) or is_replaced:
            return layers[position].origin(*place)
    return layers[last - depths[::-1].index(max(depths))].origin(*place)


def _value(content: Any, place: Place) -> Any:
    for step in place:
        content = content[step]
    return content


def _overlap(one: Place, other: Place) -> bool:
    return all(a == b for a, b in zip(one, other, strict=False))


def _scalar(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), int | float):
            return value
    return text


def is_under(place: Place, patterns: Sequence[str]) -> bool:
    """Tells whether a place is at or inside one of the patterns. One that ends with ! matches only its own place."""
    for pattern in patterns:
        steps = pattern.removesuffix("!").split(".")
        fits = len(place) == len(steps) if pattern.endswith("!") else len(place) >= len(steps)
        if fits and all(step in ("*", own) for step, own in zip(steps, place, strict=False)):
            return True
    return False


def map_texts(value: Any, change: Callable[[str, Place], Any], place: Place = ()) -> Any:
    """Returns a copy in which each text, other than a key, has been through `change`."""
    if isinstance(value, dict):
        return {key: map_texts(item, change, (*place, key)) for key, item in value.items()}
    if isinstance(value, list | set):
        items = sorted(value, key=repr) if isinstance(value, set) else value  # a set's order differs by process
        return [map_texts(item, change, (*place, position)) for position, item in enumerate(items)]
    return change(value, place) if isinstance(value, str) else value


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yields each value that is no mapping, or is an empty one, with its place."""
    if isinstance(value, dict) and (value or not place):
        for key, item in value.items():
            yield from leaves(item, (*place, key))
    else:
        yield place, value
