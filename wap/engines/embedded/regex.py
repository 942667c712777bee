"""Spark's functions of a regular expression. RE2 takes the texts on which it agrees with Java, and Python the rest."""

import json
import re
from collections.abc import Callable
from functools import cache, lru_cache

from wap.engines.embedded.java_pattern import JavaPattern
from wap.engines.embedded.terms import Unlisted, once, text
from wap.errors import QueryError

_read = lru_cache(maxsize=512)(JavaPattern)
_arguments = cache(json.loads)


def wap_search(value: str, pattern: str) -> bool:
    return re.search(pattern, value) is not None


def wap_extract(value: str, arguments: str) -> str:
    pattern, group = _arguments(arguments)
    found = re.search(pattern, value)
    return (found and found[group]) or ""


def wap_replace(value: str, arguments: str) -> str:
    pattern, replacement = _arguments(arguments)
    return re.sub(pattern, replacement, value)


def _either(subject: str, pattern: JavaPattern, fast: Callable[[str], str], slow: str, argument: str) -> str:
    def body(value: str) -> str:
        hard = " OR ".join(test.format(value) for test in pattern.hard_texts)
        return f"CASE WHEN {hard} THEN {slow}({value}, {text(argument)}) ELSE {fast(value)} END"

    if pattern.needs_python:
        return f"{slow}({subject}, {text(argument)})"
    return once(body, subject) if pattern.hard_texts else fast(subject)


def regex_test(subject: str, java: str) -> str:
    pattern = _read(java)
    return _either(
        subject, pattern, lambda s: f"regexp_matches({s}, {text(pattern.re2)})", "wap_search", pattern.python
    )


def regex_extract(subject: str, java: str, group: int) -> str:
    pattern = _read(java)
    _check_group(pattern, group)
    slow = json.dumps([pattern.python, group])
    return _either(
        subject, pattern, lambda s: f"regexp_extract({s}, {text(pattern.re2)}, {group})", "wap_extract", slow
    )


def regex_replace(subject: str, java: str, replacement: str) -> str:
    pattern = _read(java)
    # After a match of nothing, each library goes on in its own way.
    if pattern.may_be_empty and not (java.startswith("^") and "|" not in java):
        raise Unlisted("whose pattern can match no text at all")
    for_re2 = for_python = ""
    for group, escaped, plain in re.findall(r"\$([0-9])|\\(.)|(.)", replacement, re.DOTALL):
        if plain in ("$", "\\"):
            raise Unlisted(f"whose replacement has a lone {plain}")
        _check_group(pattern, int(group or 0))
        character = (escaped or plain).replace("\\", "\\\\")
        for_re2 += f"\\{group}" if group else character
        for_python += f"\\g<{group}>" if group else character
    fast, slow = f"{text(pattern.re2)}, {text(for_re2)}, 'g'", json.dumps([pattern.python, for_python])
    return _either(subject, pattern, lambda s: f"regexp_replace({s}, {fast})", "wap_replace", slow)


def regex_split(subject: str, java: str) -> str:
    pattern = _read(java)
    if pattern.may_be_empty or pattern.needs_python or pattern.hard_texts or "\\A" in pattern.re2:
        raise Unlisted("whose pattern has an anchor or look-around, or can match no text at all")
    return f"string_split_regex({subject}, {text(pattern.re2)})"


def _check_group(pattern: JavaPattern, group: int) -> None:
    if not 0 <= group <= pattern.groups:
        raise QueryError(f"the regular expression {pattern.java} has no group {group}")
    if group and pattern.groups > 9:
        raise Unlisted("whose pattern has ten groups or more")
