"""Reads one of Java's regular expressions, and spells it for RE2 and for Python's `re`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from wap.adapters.engines.embedded import character_sets as sets
from wap.adapters.engines.embedded.character_sets import LINE_ENDS, Ranges
from wap.adapters.engines.embedded.errors import refusal
from wap.adapters.engines.embedded.terms import text
from wap.core.errors import QueryError
from wap.core.sql.limits import MAX_NESTING

_RE2_MOST_COPIES = 1000  # of an atom, by counted repeats
_RANGES_PER_COPY = 50  # a large set, such as \p{L}, takes as much of RE2's memory as many small ones
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_END = f"[{LINE_ENDS}]"
_NOT_WITHIN_CRLF = r"(?!(?<=\r)\n)"
# Texts on which RE2's anchors mean something else than Java's, as DuckDB SQL about {0}.
_ENDS_A_LINE = " OR ".join(f"suffix({{0}}, {text(end)})" for end in LINE_ENDS)
_HAS_LINES = f"regexp_matches({{0}}, {text(_END)}) OR {{0}} = ''"
_NOT_ASCII = "strlen({0}) <> length({0})"


class Piece(NamedTuple):
    """A part of a pattern in both spellings, with what it costs to match."""

    re2: str
    python: str
    may_be_empty: bool  # if its anchors and look-arounds are left out
    copies: int = 1
    choices: float = 0  # points that Python may go back to; infinite where one is itself repeated


def _joined(pieces: list[Piece], separator: str = "", opening: str = "", closing: str = "") -> Piece:
    re2, python = (opening + separator.join(str(piece[i]) for piece in pieces) + closing for i in range(2))
    may_be_empty = (any if separator else all)(piece.may_be_empty for piece in pieces)
    choices = sum(piece.choices for piece in pieces) + (len(pieces) - 1 if separator else 0)
    return Piece(re2, python, may_be_empty, max((piece.copies for piece in pieces), default=1), choices)


class JavaPattern:
    def __init__(self, java: str) -> None:
        self.java, self.groups, self.needs_python = java, 0, False
        self.hard_texts: dict[str, None] = {}  # tests for the texts that Python must take, in a fixed order
        self._names: dict[str, int] = {}
        self._flags: set[str] = set()
        self._depth = 0
        self._rest = re.sub(r"\\Q(.*?)(?:\\E|\Z)|\\.", _unquoted, java, flags=re.DOTALL)
        self.re2, self.python, self.may_be_empty, copies, self.choices = self._alternatives()
        if self._rest:
            self._invalid("a ) closes nothing")
        try:
            re.compile(self.python)
        except re.error as error:
            self._refuse(error.msg)
        except OverflowError:
            self._invalid("a count is too large")
        self.needs_python |= copies > _RE2_MOST_COPIES

    def _invalid(self, why: str) -> NoReturn:
        raise QueryError(f"{self.java} is not a regular expression: {why}")

    def _refuse(self, what: str) -> NoReturn:
        raise refusal(f"the regular expression {self.java} ({what})")

    @contextmanager
    def _deeper(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            self._refuse(f"it is nested past the limit of {MAX_NESTING} levels")
        yield
        self._depth -= 1

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.match(pattern, self._rest, re.DOTALL | re.ASCII):
            self._rest = self._rest[found.end() :]
        return found

    def _skip_comments(self) -> None:
        if "x" in self._flags:
            self._take(rf"(?:\s|#[^{LINE_ENDS}]*)*")

    def _alternatives(self) -> Piece:
        branches: list[list[Piece]] = [[]]
        self._skip_comments()
        while self._rest and self._rest[0] != ")":
            if self._take(r"\|"):
                branches.append([])
            elif flags := self._take(r"\(\?([a-zA-Z-]+)\)"):
                self._set_flags(flags[1])
            else:
                branches[-1].append(self._repeated(self._atom()))
            self._skip_comments()
        return _joined([_joined(branch) for branch in branches], "|")

    def _set_flags(self, flags: str) -> None:
        on, _, off = flags.partition("-")
        if set(on + off) - set("ismx"):
            self._refuse(f"its flags {flags}")
        self._flags = (self._flags | set(on)) - set(off)

    def _repeated(self, atom: Piece) -> Piece:
        self._skip_comments()
        if not (repeat := self._take(r"([*+?]|\{(\d+)(?:,(\d*))?\})([?+]?)")):
            return atom
        least, most = int(repeat[2] or 1), int(repeat[3] or repeat[2] or 1)
        if most < least:
            self._invalid(f"{repeat[1]} counts backwards")
        self.needs_python |= repeat[4] == "+"
        is_fixed = repeat[2] is not None and repeat[3] is None
        repeats_a_choice = (atom.choices or atom.may_be_empty) and repeat[1] != "?"
        return _joined([atom], "", "(?:", f"){repeat[0]}")._replace(
            may_be_empty=atom.may_be_empty or least == 0 or repeat[1] in "*?",
            copies=atom.copies * max(most, 1),
            choices=math.inf if repeats_a_choice else atom.choices + (not is_fixed),
        )

    def _atom(self) -> Piece:
        if self._take(r"\("):
            return self._group()
        if anchor := self._take(r"[$^]|\\[AzZbB](?!\{g)"):
            return self._anchor(anchor[0][-1])
        if reference := self._take(r"\\([1-9])|\\k<(\w+)>"):
            return self._reference(reference)
        if self._take(r"\\R"):
            return _joined([self._set(sets.SHORTHANDS["v"])], "", r"(?:\r\n|", ")")._replace(choices=1)
        if self._take(r"\."):
            return self._set(sets.EVERYTHING if "s" in self._flags else sets.complement(sets.spans(*LINE_ENDS)))
        if self._take(r"\{\d+,?\d*\}"):
            self._refuse("a count with nothing to repeat")
        if self._rest[0] in "*+?{":
            self._invalid(f"{self._rest[0]} repeats nothing")
        return self._set(self._bracketed() if self._take(r"\[") else self._cased(self._member()))

    def _group(self) -> Piece:
        flags, opening = self._flags, "(?:"
        if special := self._take(r"\?(?:<?[=!]|>)"):
            opening, self.needs_python = f"({special[0]}", True
        elif scoped := self._take(r"\?([a-zA-Z-]*):"):
            self._set_flags(scoped[1])
        else:
            opening, self.groups = "(", self.groups + 1
            if name := self._take(r"\?<([a-zA-Z][a-zA-Z0-9]*)>"):
                self._names[name[1]] = self.groups
        with self._deeper():
            group = _joined([self._alternatives()], "", opening, ")")
        if not self._take(r"\)"):
            self._invalid("a ( is not closed")
        self._flags = flags
        return group._replace(may_be_empty=True) if opening[-1] in "=!" else group

    def _anchor(self, letter: str) -> Piece:
        by_line = "m" in self._flags and letter in "^$"
        if letter in "bB":
            # Java 17 counts letters and digits of any script as part of a word, and marks that follow one.
            start = sets.union(sets.category("L"), sets.category("Nd"), sets.spans("_"))
            word = sets.to_regex(sets.union(start, sets.category("Mn")))
            boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
            hard, re2 = f"{_NOT_ASCII} OR {{0}} = ''", f"\\{letter}"
            python = boundary if letter == "b" else f"(?!{boundary})"
        elif letter == "^" and by_line:
            hard, re2, python = _HAS_LINES, r"\A", rf"(?:\A|(?<={_END})){_NOT_WITHIN_CRLF}(?!\Z)"
        elif by_line:
            hard, re2, python = _HAS_LINES, r"\z", rf"(?={_END}|\Z){_NOT_WITHIN_CRLF}"
        elif letter in "$Z":  # also before a last line end
            hard, re2, python = _ENDS_A_LINE, r"\z", rf"(?=(?:\r\n|{_END})?\Z){_NOT_WITHIN_CRLF}"
        else:
            return Piece(r"\z", r"\Z", True) if letter == "z" else Piece(r"\A", r"\A", True)
        self.hard_texts[hard] = None
        return Piece(re2, python, True)

    def _reference(self, reference: re.Match[str]) -> Piece:
        if reference[2] and reference[2] not in self._names:
            self._invalid(f"no group is named {reference[2]}")
        if "i" in self._flags or self.groups > 9:
            self._refuse("a back-reference under (?i), or among ten groups")
        self.needs_python = True
        return Piece("", f"(?:\\{reference[1] or self._names[reference[2]]})", True)

    def _set(self, ranges: Ranges) -> Piece:
        written = sets.to_regex(ranges)
        return Piece(written, written, False, 1 + len(ranges) // _RANGES_PER_COPY)

    def _cased(self, member: Ranges | str) -> Ranges:
        ranges = sets.spans(member) if isinstance(member, str) else member
        return sets.in_either_case(ranges) if "i" in self._flags else ranges

    def _bracketed(self) -> Ranges:
        negated, ranges = self._take(r"\^"), self._listed()
        while self._take("&&"):
            if self._rest[:1] in "&]":
                self._refuse("&& with nothing after it")
            ranges = sets.intersection(ranges, self._listed())
        self._take(r"\]")
        return sets.complement(ranges) if negated else ranges

    def _listed(self) -> Ranges:
        members: list[Ranges] = []
        while not members or not self._rest.startswith(("]", "&&")):
            if not self._rest:
                self._invalid("a [ is not closed")
            if self._rest.startswith("&&") or ("x" in self._flags and re.match(r"[\s#]", self._rest)):
                self._refuse("a set that starts with &&, or holds a blank under (?x)")
            if self._take(r"\["):
                with self._deeper():
                    members.append(self._bracketed())
                continue
            member = self._member()
            if isinstance(member, str) and self._take(r"-(?=[^\[\]])"):
                if not isinstance(last := self._member(), str) or last < member:
                    self._invalid(f"the range from {member} runs backwards")
                member += last
            members.append(self._cased(member))
        return sets.union(*members)

    def _member(self) -> Ranges | str:
        """Reads one character, or a named set of them."""
        if plain := self._take(r"[^\\]|\\[^a-zA-Z0-9]"):
            return plain[0][-1]
        if pair := self._take(r"(?i:\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2}))"):
            return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be")
        if code := self._take(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|x\{((?:10|[\da-fA-F])?[\da-fA-F]{1,4})\})"):
            return chr(int(code[1] or code[2] or code[3], 16))
        if octal := self._take(r"\\0([0-3]?[0-7]{1,2})"):
            return chr(int(octal[1], 8))
        if control := self._take(r"\\(?:([tnrfae])|c(.))"):
            return _CONTROLS[control[1]] if control[1] else chr(ord(control[2]) ^ 64)
        if named := self._take(r"\\([dDwWsSvVhH])|\\([pP])(?:\{([^}]+)\}|(\w))"):
            ranges = sets.SHORTHANDS[named[1].lower()] if named[1] else self._property(named[3] or named[4])
            return sets.complement(ranges) if (named[1] or named[2]).isupper() else ranges
        if self._rest[1:2] in ("X", "G", "N", "b"):
            self._refuse(self._rest[:2])
        return self._invalid(f"{self._rest[:2]} means nothing")

    def _property(self, name: str) -> Ranges:
        ranges = sets.POSIX.get(name) or sets.category(name.removeprefix("Is"))
        if not ranges or ("i" in self._flags and name.removeprefix("Is") in ("Lu", "Ll", "Lt")):
            self._refuse(f"the class {name}")
        return self._cased(ranges)


def _unquoted(found: re.Match[str]) -> str:
    return found[0] if found[1] is None else "".join(f"\\x{{{ord(character):x}}}" for character in found[1])
