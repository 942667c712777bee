"""Reads a project's YAML and JSON files, with errors that name the file and the line."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode

from wap.errors import UsageError, did_you_mean

_VARIABLE = r"\$\{(\w+)\}"
MAX_DOCUMENT_BYTES = 16 * 2**20  # room for a value set of half a million codes


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, hide_input_in_errors=True)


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


def expand(text: str, stated_in: Path) -> str:
    """Fills in ${VAR}. It is done on use, so that a test of a contract needs no production secret."""
    for name in re.findall(_VARIABLE, text):
        if not os.environ.get(name):
            raise UsageError(f"{stated_in} uses ${{{name}}}, which is not set. Set it in the environment.")
    return re.sub(_VARIABLE, lambda found: os.environ[found[1]], text)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MB. Split it up.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}). Mend the file.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply. Flatten it.") from None


def parse_yaml(text: str, path: Path) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        problem = "a key is repeated" if isinstance(error, DuplicateKeyError) else error.problem
        raise UsageError(f"{path}, line {error.problem_mark.line + 1}: {problem}. Mend the YAML there.") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{path} is not YAML that wap can read ({type(error).__name__}). Mend the file.") from None


def parse_document(model: type[D], text: str, path: Path) -> D:
    content = parse_yaml(text, path)
    try:
        return model.model_validate({} if content is None else content)
    except ValidationError as error:
        problems = [f"{path}, line {_line(text, e['loc'])}: {_problem(e, model)}" for e in error.errors()[:10]]
        raise UsageError("\n".join([*problems, "Mend the file, then check it with: wap validate"])) from None


def _problem(error: ErrorDetails, model: type[Document]) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"unknown key {place}.{did_you_mean(place, model.model_fields)}"
    message = "it should hold keys and values" if error["type"] == "model_type" else error["msg"]
    return f"{place + ': ' if place else ''}{message.removeprefix('Value error, ')}."


def _line(text: str, place: tuple[int | str, ...]) -> int:
    node, line = YAML(typ="safe", pure=True).compose(text), 0
    for step in place:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if key.value == step:
                node, line = value, key.start_mark.line
    return line + 1
