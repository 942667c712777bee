"""Tests of a text value that SQL cannot state. Both engines register them as functions of (text, argument).

Spark ships this module to its executors by value, so it imports nothing from wap.
"""

import json
from collections.abc import Callable
from datetime import datetime


def _parses(parse: Callable[[], object]) -> bool:
    try:
        parse()
    except (ValueError, OverflowError, RecursionError):
        return False
    return True


def wap_is_json(text: str, _: str) -> bool:
    return _parses(lambda: json.loads(text))


def wap_is_strftime(text: str, pattern: str) -> bool:
    return _parses(lambda: datetime.strptime(text, pattern))


def wap_is_dateutil(text: str, _: str) -> bool:
    from dateutil.parser import parse

    return _parses(lambda: parse(text))


def wap_fits_json_schema(text: str, schema: str) -> bool:
    from jsonschema.validators import validator_for
    from referencing import Registry

    parsed = json.loads(schema)
    # The empty registry keeps a `$ref` from being fetched over the network.
    return wap_is_json(text, "") and bool(validator_for(parsed)(parsed, registry=Registry()).is_valid(json.loads(text)))


TEXT_TESTS = {test.__name__: test for test in (wap_is_json, wap_is_strftime, wap_is_dateutil, wap_fits_json_schema)}
