"""Checks an event, and each of its facets, against the schema that it names.

Where openlineage/ lacks a facet's schema, it is rebuilt from the class that the official client generated from it.
"""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import attrs
from jsonschema import Draft202012Validator, FormatChecker
from openlineage.client import generated
from referencing import Registry, Resource

_FILES = [json.loads(path.read_text()) for path in (Path(__file__).parent / "openlineage").glob("*.json")]
_REGISTRY = Registry().with_resources((each["$id"], Resource.from_contents(each)) for each in _FILES)
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def validate(event):
    _validate(event, event["schemaURL"])
    for holder in (event["run"], event["job"], *event["inputs"], *event["outputs"]):
        for group in ("facets", "inputFacets", "outputFacets"):
            for facet in holder.get(group, {}).values():
                _validate(facet, facet["_schemaURL"])


def _validate(value, url):
    schema = {"$ref": url} if url.partition("#")[0] in _REGISTRY else _rebuilt(_classes()[url])
    Draft202012Validator(schema, registry=_REGISTRY, format_checker=FormatChecker()).validate(value)


@cache
def _classes():
    modules = (import_module(f"{generated.__name__}.{each.name}") for each in iter_modules(generated.__path__))
    members = (member for module in modules for member in vars(module).values())
    return {each._get_schema(): each for each in members if isinstance(each, type) and "_get_schema" in vars(each)}


def _rebuilt(type_, within=()):
    origin, parts = get_origin(type_), get_args(type_)
    if type_ is Any:
        return True
    if type_ in within:  # a condition made of conditions, which wap never sends
        return False
    if origin is Literal:
        return {"enum": list(parts)}
    if origin is UnionType:
        return {"anyOf": [_rebuilt(part, within) for part in parts if part is not NoneType]}
    if origin is list:
        return {"type": "array", "items": _rebuilt(parts[0], within)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _rebuilt(parts[1], within)}
    if type_ in _TYPES:
        return {"type": _TYPES[type_]}
    hints, fields = get_type_hints(type_), attrs.fields(type_)
    return {
        "type": "object",
        "properties": {field.name: _rebuilt(hints[field.name], (*within, type_)) for field in fields},
        "required": [field.name for field in fields if field.default is attrs.NOTHING],
        "additionalProperties": False,
    }
