"""Translates Spark's regex functions. RE2 takes the texts on which it agrees with Java, and Python the rest."""

import json
import math
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

from wap.adapters.engines.embedded.errors import REFUSAL, Unlisted
from wap.adapters.engines.embedded.java_pattern import JavaPattern
from wap.adapters.engines.embedded.matcher import MAX_MATCH_SECONDS, match, match_in_time
from wap.adapters.engines.embedded.terms import once, text
from wap.core.errors import QueryError

_SAFE_STEPS = 10**8  # at worst, for one text: under a second, so it needs no process of its own
_parse = lru_cache(maxsize=512)(JavaPattern)
_arguments = cache(json.loads)


def _in_python(action: str, value: str, arguments: str) -> Any:
    java, argument = _arguments(arguments)
    pattern = _parse(java)
    if (pattern.choices + 1) * math.log(len(value) + 2) < math.log(_SAFE_STEPS):
        return match(action, pattern.python, argument, value)
    try:
        return match_in_time(action, pattern.python, argument, value)
    except TimeoutError:
        slow = f"which backtracks past the limit of {MAX_MATCH_SECONDS} seconds on one text"
        raise TimeoutError(f"{REFUSAL}the regular expression {java[:80]!r}, {slow}") from None


wap_search = partial(_in_python, "search")
wap_extract = partial(_in_python, "extract")
wap_replace = partial(_in_python, "replace")


def _re2_or_python(subject: str, pattern: JavaPattern, fast: Callable[[str], str], slow: str, argument: object) -> str:
    arguments = text(json.dumps([pattern.java, argument]))

    def body(value: str) -> str:
        hard = " OR ".join(test.format(value) for test in pattern.hard_texts)
        return f"CASE WHEN {hard} THEN {slow}({value}, {arguments}) ELSE {fast(value)} END"

    if pattern.needs_python:
        return f"{slow}({subject}, {arguments})"
    return once(body, subject) if pattern.hard_texts else fast(subject)


def regex_test(subject: str, java: str) -> str:
    pattern = _parse(java)
    return _re2_or_python(subject, pattern, lambda s: f"regexp_matches({s}, {text(pattern.re2)})", "wap_search", None)


def regex_extract(subject: str, java: str, group: int) -> str:
    pattern = _parse(java)
    _check_group(pattern, group)
    fast = f"{text(pattern.re2)}, {group}"
    return _re2_or_python(subject, pattern, lambda s: f"regexp_extract({s}, {fast})", "wap_extract", group)


def regex_replace(subject: str, java: str, replacement: str) -> str:
    pattern = _parse(java)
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
    fast = f"{text(pattern.re2)}, {text(for_re2)}, 'g'"
    return _re2_or_python(subject, pattern, lambda s: f"regexp_replace({s}, {fast})", "wap_replace", for_python)


def regex_split(subject: str, java: str) -> str:
    pattern = _parse(java)
    if pattern.may_be_empty or pattern.needs_python or pattern.hard_texts or "\\A" in pattern.re2:
        raise Unlisted("whose pattern has an anchor or look-around, or can match no text at all")
    return f"string_split_regex({subject}, {text(pattern.re2)})"


def _check_group(pattern: JavaPattern, group: int) -> None:
    if not 0 <= group <= pattern.groups:
        raise QueryError(f"the regular expression {pattern.java} has no group {group}")
    if group and pattern.groups > 9:
        raise Unlisted("whose pattern has ten groups or more")
