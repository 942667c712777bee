"""Reads a project's YAML and JSON files, with errors that name the file and the line."""

import json
import sys
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer, ComposerError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from wap.core.errors import UsageError, did_you_mean

Place = tuple[str | int, ...]  # the keys and positions that lead to a value
MAX_DOCUMENT_BYTES = 16 * 2**20  # room for a value set of half a million codes
MAX_YAML_BYTES = 2 * 2**20  # YAML is read a hundred times slower than JSON
MAX_YAML_VALUES = 100_000  # an ODCS file of 5,000 columns has about 60,000
MAX_LEVELS = 64  # of lists and mappings; real files have under 20, and their readers recurse
_CHARACTERS_PER_VALUE = 100  # so that aliases cannot multiply a long text either
_TOO_DEEP = f"nested too deeply, past the limit of {MAX_LEVELS} levels"
_USE_JSON = "Split it up, or keep long lists in a JSON file, such as a suite"


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, hide_input_in_errors=True)


def short_form(key: str, type_: type = object) -> Any:
    """Returns a validator that reads a bare value of this type as `{key: value}`."""
    return model_validator(mode="before")(
        lambda stated: {key: stated} if isinstance(stated, type_) and not isinstance(stated, dict) else stated
    )


def long_form(model: type[Document] | None, stated: Any) -> Any:
    """Returns a bare value as the mapping that it stands for, where the model has a short form."""
    read = model.__pydantic_decorators__.model_validators.get("_short_form") if model else None
    return read.func(stated) if read and stated is not None else stated


def distinct(names: Any) -> Any:
    if len({name.lower() for name in names}) < len(names):
        raise ValueError("a name is repeated")
    return names


D = TypeVar("D", bound=Document)
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
    AfterValidator(distinct),
]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MB. Split it up.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def load_json(text: str, source: object) -> Any:
    """Parses JSON, and refuses it if it nests too deeply. Raises ValueError if the text is not JSON."""
    try:
        content = json.loads(text)
    except RecursionError:
        raise UsageError(f"{source} is {_TOO_DEEP}. Flatten it.") from None
    level = [content]
    for _ in range(MAX_LEVELS):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [value for values in nested for value in values]
    if any(isinstance(each, dict | list) for each in level):
        raise UsageError(f"{source} is {_TOO_DEEP}. Flatten it.")
    return content


def parse_json(text: str, path: Path) -> Any:
    try:
        return load_json(text, path)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}). Mend the file.") from None
    except ValueError:
        digits = sys.get_int_max_str_digits()
        raise UsageError(f"{path} has a number over the limit of {digits:,} digits. Put it in quotes.") from None


class _BoundedComposer(Composer):
    """Limits a document's size and depth as it is read, counting each alias as if it were written out."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._values = self._level = self._deepest = 0
        self._anchored: dict[Node, tuple[int, int]] = {}  # the values and the levels that an alias brings

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if isinstance(event, AliasEvent):
            node = super().compose_node(parent, index)
            if node not in self._anchored:
                raise ComposerError(None, None, "aliases cannot make a value hold itself", event.start_mark)
            self._count(*self._anchored[node], event)
            return node
        values, level, deepest = self._values, self._level, self._deepest
        self._deepest = level
        opens = isinstance(event, CollectionStartEvent)
        self._count(1 if opens else 1 + len(event.value) // _CHARACTERS_PER_VALUE, int(opens), event)
        self._level += opens
        node = super().compose_node(parent, index)
        if event.anchor is not None:
            self._anchored[node] = (self._values - values, self._deepest - level)
        self._level, self._deepest = level, max(deepest, self._deepest)
        return node

    def _count(self, values: int, levels: int, event: Any) -> None:
        self._values += values
        self._deepest = max(self._deepest, self._level + levels)
        if self._deepest > MAX_LEVELS:
            raise ComposerError(None, None, f"it is {_TOO_DEEP}", event.start_mark, "Flatten it")
        if self._values > MAX_YAML_VALUES:
            problem = f"with its aliases written out, it passes the limit of {MAX_YAML_VALUES:,} values"
            raise ComposerError(None, None, problem, event.start_mark, _USE_JSON)


def parse_yaml(text: str, path: Path) -> Any:
    if len(text.encode()) > MAX_YAML_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_YAML_BYTES // 2**20} MB for YAML. {_USE_JSON}.")
    try:
        return deepcopy(_load_yaml(text))
    except MarkedYAMLError as error:
        problem = "a key is repeated" if isinstance(error, DuplicateKeyError) else error.problem
        advice = (isinstance(error, ComposerError) and error.note) or "Mend the YAML there"
        raise UsageError(f"{path}, line {error.problem_mark.line + 1}: {problem}. {advice}.") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise UsageError(f"{path} is not YAML that wap can read ({type(error).__name__}). Mend the file.") from None


@lru_cache(maxsize=16)  # one command reads a contract several times
def _load_yaml(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _BoundedComposer
    return yaml.load(text)


def parse_document(model: type[D], text: str, path: Path) -> D:
    content = parse_yaml(text, path)
    try:
        return model.model_validate({} if content is None else content)
    except ValidationError as error:
        problems = [f"{path}, line {line_of(text, e['loc'])}: {problem(e, model)}" for e in error.errors()[:10]]
        raise refusal(problems) from None


def refusal(problems: Sequence[str]) -> UsageError:
    return UsageError("\n".join([*problems[:10], "Mend the file, then check it with: wap validate"]))


def problem(error: ErrorDetails, model: type[Document]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"unknown key {place}.{did_you_mean(str(error['loc'][-1]), keys_of(model_at(model, error['loc'][:-1])))}"
    message = "it should hold keys and values" if error["type"] == "model_type" else error["msg"]
    return f"{place + ': ' if place else ''}{message.removeprefix('Value error, ')}."


def keys_of(model: type[Document] | None) -> dict[str, Any]:
    """Returns the type of each key, by its name in a file."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()} if model else {}


def model_at(model: type[Document], place: Place) -> type[Document] | None:
    """Returns the kind of document that belongs at a place inside another, if any."""
    type_: Any = model
    for step in place:
        if get_origin(type_) is dict:
            type_ = get_args(type_)[1]
        else:
            type_ = keys_of(type_).get(str(step)) if _is_model(type_) else None
        if get_origin(type_) is UnionType:
            type_ = get_args(type_)[0]
    return type_ if _is_model(type_) else None


def _is_model(type_: Any) -> bool:
    return get_origin(type_) is None and isinstance(type_, type) and issubclass(type_, Document)


def line_of(text: str, place: Place) -> int:
    """Returns the line on which a YAML text states a place, or as much of it as it has."""
    node, line = _nodes(text), 0
    for step in place:
        if isinstance(node, SequenceNode) and isinstance(step, int) and step < len(node.value):
            node, line = node.value[step], node.value[step].start_mark.line
        elif isinstance(node, MappingNode) and (found := [pair for pair in node.value if pair[0].value == str(step)]):
            node, line = found[0][1], found[0][0].start_mark.line
    return line + 1


@lru_cache(maxsize=16)
def _nodes(text: str) -> Node | None:
    nodes: Node | None = YAML(typ="safe", pure=True).compose(text)
    return nodes


def as_list(stated: Any) -> Any:
    return stated if isinstance(stated, list | tuple) else [stated]
