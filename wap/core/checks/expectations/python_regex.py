"""Rewrites a suite's regular expression for Java. Great Expectations runs Python's on pandas, and Java's on Spark.

A suite does not say which it was written for, so a pattern counts as Python's where its syntax shows that it is.
"""

import re
import warnings
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from wap.core.errors import CheckError

_PARSER = import_module("re._parser")  # Python's own reading of a pattern, which has no type stubs
_ESCAPE_OR_SET = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]"
_NOT_JAVA = re.compile(r"\(\?[P#(]|\(\?[imsux]*a|\{(?!\d+,?\d*\})|\\U|\\0(?![0-7])|\\[1-3][0-7]{2}")
_NOT_JAVA_IN_A_SET = re.compile(r"\\[bU1-7]|\\0(?![0-7])")
_RARE_IN_JAVA = re.compile(r"\\[ZN]|\(\?[imsx]*u")
_LAST_CASED = 0x1E943  # no later character has a case
# What is in \d, \w and \s, by default and under (?a).
_CLASSES = {
    "DIGIT": (r"\p{Nd}", r"\d"),
    "WORD": (r"\p{L}\p{N}_", r"\w"),
    "SPACE": (r"\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000", r"\s"),
}


@lru_cache(maxsize=512)
def as_java(pattern: str, *, from_pandas: bool = False) -> str:
    """Returns a Java pattern that matches the same texts. `from_pandas` says that it is known to be Python's."""
    if not (from_pandas or _is_pythons(pattern)):
        return pattern
    try:
        with warnings.catch_warnings(action="ignore"):  # of sets that a later Python may read as Java does
            re.compile(pattern)
            tree = _PARSER.parse(pattern)
        return _JavaWriter(pattern, tree.state.flags).sequence(tree, is_last=True)
    except (re.error, ValueError, OverflowError, RecursionError):
        return _with_java_names(pattern)  # the engine names whatever else is wrong


def _is_pythons(pattern: str) -> bool:
    sets = [token for token in re.findall(_ESCAPE_OR_SET, pattern, re.DOTALL) if token[0] == "["]
    outside = _masked(re.sub(_ESCAPE_OR_SET, lambda t: "_" if t[0][0] == "[" else t[0], pattern, flags=re.DOTALL))
    inside = "".join(_masked(each[1:]) for each in sets)
    if _NOT_JAVA.search(outside) or _NOT_JAVA_IN_A_SET.search(inside) or _leaves_a_java_set_open(pattern):
        return True
    if "[" in inside or "&&" in inside:  # Java's nested sets
        return False
    has_kept_blank = re.match(r"\(\?[ims]*x", outside) and re.search(r"[\s#]", inside)  # Java drops it from a set
    return bool(_RARE_IN_JAVA.search(outside) or r"\N" in inside or has_kept_blank)


def _masked(text: str) -> str:
    """Hides the escaped marks, so that a search does not take one for syntax."""
    return re.sub(r"\\\W", "_", text)


def _leaves_a_java_set_open(pattern: str) -> bool:
    depth = 0
    for bracket in re.findall(r"\[\^?\]?|\]", _masked(pattern)):
        depth = max(depth - 1, 0) if bracket == "]" else depth + 1
    return depth > 0


def _with_java_names(pattern: str) -> str:
    """Rewrites only the named groups, for a pattern that has Java's syntax too, such as `\\p{L}`."""

    def renamed(token: re.Match[str]) -> str:
        if not (name := token["group"] or token["reference"]):
            return token[0]
        return ("(?<g{}>" if token["group"] else r"\k<g{}>").format(name.encode().hex())

    tokens = rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE_OR_SET}|\(\?P(?:<(?P<group>\w+)>|=(?P<reference>\w+)\))"
    return re.sub(tokens, renamed, pattern, flags=re.DOTALL)


@dataclass(frozen=True)
class _JavaWriter:
    """Writes Python's parse tree out as a Java pattern. It uses no flags, as Java's mean other things."""

    pattern: str
    flags: int

    def sequence(self, nodes: Any, *, is_last: bool = False) -> str:
        """Writes out a sequence of nodes. `is_last` says that nothing of the pattern follows."""
        return "".join(self._node(op.name, of, is_last and i == len(nodes)) for i, (op, of) in enumerate(nodes, 1))

    def _node(self, kind: str, of: Any, is_last: bool) -> str:
        match kind:
            case "LITERAL" | "NOT_LITERAL":
                return self._set([(of, of)], "", negated=kind == "NOT_LITERAL")
            case "IN":
                spans = [(m, m) if op.name == "LITERAL" else m for op, m in of if op.name in ("LITERAL", "RANGE")]
                classes = "".join(self._class(m.name) for op, m in of if op.name == "CATEGORY")
                return self._set(spans, classes, negated=of[0][0].name == "NEGATE")
            case "ANY":
                return r"[\s\S]" if self.flags & re.DOTALL else r"[^\n]"
            case "AT":
                return self._anchor(of.name, is_last)
            case "BRANCH":
                return f"(?:{'|'.join(self.sequence(branch, is_last=is_last) for branch in of[1])})"
            case "SUBPATTERN":
                number, on, off, nodes = of
                flags = (self.flags | on) & ~off & ~(re.ASCII if on & re.UNICODE else 0)
                opening = f"(?<g{number}>" if number else "(?:"
                return f"{opening}{replace(self, flags=flags).sequence(nodes, is_last=is_last)})"
            case "ATOMIC_GROUP":
                return f"(?>{self.sequence(of)})"
            case "ASSERT" | "ASSERT_NOT":
                return f"(?{'<' if of[0] < 0 else ''}{'=' if kind == 'ASSERT' else '!'}{self.sequence(of[1])})"
            case "FAILURE":
                return r"[^\s\S]"
            case "GROUPREF":
                return rf"(?iu:\k<g{of}>)" if self.flags & re.IGNORECASE else rf"\k<g{of}>"
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, nodes = of
                # Java repeats a group by recursion, which a long text overflows.
                is_one = len(nodes) == 1 and nodes[0][0].name in ("LITERAL", "NOT_LITERAL", "IN", "ANY", "SUBPATTERN")
                atom = self.sequence(nodes) if is_one else f"(?:{self.sequence(nodes)})"
                count = f"{least},{'' if most == _PARSER.MAXREPEAT else most}" if least < most else least
                return f"{atom}{{{count}}}" + {"MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}.get(kind, "")
        what = "a conditional group, (?(…)…)" if kind == "GROUPREF_EXISTS" else f"Python's {kind}"
        raise CheckError(
            f"the regular expression {self.pattern} has {what}, which Spark lacks. Write it with | instead"
        )

    def _anchor(self, name: str, is_last: bool) -> str:
        """Writes out an anchor. For Python, only a line feed ends a line."""
        by_line = self.flags & re.MULTILINE
        if name.endswith("BOUNDARY"):
            word = f"[{self._class('CATEGORY_WORD')}]"
            boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
            return boundary if name == "AT_BOUNDARY" else f"(?!{boundary})"
        if name == "AT_END":
            end = r"(?:\n|\z)" if by_line else r"\n?\z"
            return end if is_last else f"(?={end})"  # a look-ahead is slow on the embedded engine
        if name == "AT_BEGINNING" and by_line:
            return r"(?<![^\n])"
        return r"\z" if name == "AT_END_STRING" else r"\A"

    def _class(self, name: str) -> str:
        members = _CLASSES[name.rpartition("_")[2]][bool(self.flags & re.ASCII)]
        return f"[^{members}]" if "_NOT_" in name else members

    def _set(self, spans: list[tuple[int, int]], classes: str, *, negated: bool) -> str:
        if spans and self.flags & re.IGNORECASE:
            own = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in spans)
            alike = map(ord, re.findall(f"[{own}]", _cased(), self.flags & (re.IGNORECASE | re.ASCII)))
            spans = [*spans, *((code, code) for code in alike if not any(a <= code <= b for a, b in spans))]
        members = "".join(_character(a) if a == b else f"{_character(a)}-{_character(b)}" for a, b in spans)
        is_one = len(spans) == 1 and spans[0][0] == spans[0][1] and not (classes or negated)
        return members if is_one else f"[{'^' if negated else ''}{members}{classes}]"


def _character(code: int) -> str:
    return chr(code) if chr(code).isascii() and chr(code).isalnum() else rf"\x{{{code:x}}}"


@cache
def _cased() -> str:
    return "".join(each for each in map(chr, range(_LAST_CASED + 1)) if each.lower() != each.upper())
