"""Java's regular expressions, as Spark reads them. RE2 runs those that it can; Python's `re` runs the rest."""

import re

from wap.engines.embedded.terms import refusal, text
from wap.errors import QueryError

_LINE_ENDS = "\n\r\x85\u2028\u2029"
_TOKEN = re.compile(
    r"(?P<quoted>\\Q.*?(?:\\E|\Z))|(?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])|(?P<property>\\[pP](?:\{\w+\}|\w))"
    r"|(?P<escape>\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|x\{[0-9a-fA-F]+\}|k<\w+>|.))"
    r"|(?P<flags>\(\?[a-zA-Z-]+[:)])|(?P<group>\(\?(?:<?[=!]|>|:|<\w+>))|(?P<repeat>(?:[*+?]|\{\d+,?\d*\})[+?]?)|.",
    re.DOTALL,
)
_IN_SET = re.compile(r"\\[pP](?:\{\w+\}|\w)|\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|x\{[0-9a-fA-F]+\}|.)|&&|.", re.DOTALL)
_SETS = {
    **{
        "s": " \t\n\x0b\f\r",
        "v": "\n\x0b\f\r\x85\u2028\u2029",
        "h": " \t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
    },
    **{"Alpha": "a-zA-Z", "Alnum": "a-zA-Z0-9", "Digit": "0-9", "Lower": "a-z", "Upper": "A-Z", "XDigit": "0-9a-fA-F"},
    **{"Punct": r"!-/:-@\[-`{-~", "Space": " \t\n\x0b\f\r", "Blank": " \t", "ASCII": r"\x00-\x7f", "Print": " -~"},
}
_RE2_LONGEST_REPEAT = 1000


def wap_search(value: str, pattern: str) -> bool:
    return re.search(pattern, value, re.ASCII) is not None


def regex_test(subject: str, java: str) -> str:
    """DuckDB SQL for Spark's `subject RLIKE java`."""
    pattern = _Pattern(java)
    if not pattern.needs_python:
        return f"regexp_matches({subject}, {text(pattern.re2)})"
    if pattern.needs_re2:
        raise refusal(f"a regular expression with both a Unicode class and look-around or flags: {java}")
    try:
        re.compile(pattern.python, re.ASCII)
    except re.error as error:
        if "look-behind" in error.msg or "global flags" in error.msg:
            raise refusal(f"the regular expression {java} ({error.msg})") from None
        raise QueryError(f"{java} is not a regular expression: {error.msg}") from None
    return f"wap_search({subject}, {text(pattern.python)})"


def plain_regex(java: str) -> str:
    """For functions that take the matched text, which only RE2 serves."""
    pattern = _Pattern(java)
    if pattern.needs_python or pattern.has_end:
        raise refusal(f"replacing or extracting with the regular expression {java}")
    return text(pattern.re2)


class _Pattern:
    def __init__(self, java: str) -> None:
        self._java = java
        self.needs_python = self.needs_re2 = self.has_end = self._dot_is_all = False
        pieces = [self._translated(token) for token in _TOKEN.finditer(java)]
        self.re2 = "".join(piece if isinstance(piece, str) else piece[0] for piece in pieces)
        self.python = "".join(piece if isinstance(piece, str) else piece[1] for piece in pieces)

    def _translated(self, token: re.Match[str]) -> str | tuple[str, str]:
        """One spelling for both libraries, or RE2's and then Python's."""
        piece = token[0]
        match token.lastgroup, piece:
            case "quoted", _:
                return "".join(map(_character, piece[2:].removesuffix("\\E")))
            case "set", _:
                opening = "[^" if piece.startswith("[^") else "["
                return opening + "".join(map(self._in_set, _IN_SET.findall(piece[len(opening) : -1]))) + "]"
            case "flags", _:
                return self._flags(piece, token.start())
            case "group", _:
                self.needs_python |= piece[-1] in "=!" or piece == "(?>"
                return piece.replace("(?<", "(?P<") if piece.endswith(">") else piece
            case "repeat", _:
                too_long = any(int(bound) > _RE2_LONGEST_REPEAT for bound in re.findall(r"\d+", piece))
                self.needs_python |= too_long or (len(piece) > 1 and piece.endswith("+"))
                return piece
            case _, ".":
                return r"[\s\S]" if self._dot_is_all else f"[^{_LINE_ENDS}]"
            case _, "$" | r"\Z":
                # Java's also matches before a last line end. RE2 has to consume that, which is safe only at the end.
                self.has_end = True
                rest = self._java[token.end() :]
                self.needs_python |= not re.fullmatch(r"\)*|\|[^()]*|\)?\|\(?\^.*", rest, re.DOTALL)
                ending = f"(?:\r\n|[{_LINE_ENDS}])?"
                return rf"{ending}\z", rf"(?={ending}\Z)"
            case _, "{" | "[":
                raise QueryError(f"{self._java} is not a regular expression: {piece} is not closed")
            case "escape" | "property", _:
                return self._escape(piece)
        return piece

    def _flags(self, piece: str, position: int) -> str:
        flags = piece[2:-1]
        whole_pattern = position == 0 and piece.endswith(")") and set(flags) <= set("is")
        if not whole_pattern and piece != "(?i:":
            raise refusal(f"the flags {piece} in the regular expression {self._java}")
        self._dot_is_all |= "s" in flags
        self.needs_python |= "i" in flags  # Java and Python fold only ASCII letters; RE2 folds all
        return f"(?i{piece[-1]}" if "i" in flags else ""

    def _escape(self, piece: str) -> str | tuple[str, str]:
        letter = piece[1]
        if letter in "Az":
            return (piece, r"\Z") if letter == "z" else piece
        if letter in "bB":
            self.needs_python = True
            return f"(?u:{piece})"
        if letter == "k" or letter in "123456789":
            self.needs_python = True
            return f"(?P={piece[3:-1]})" if letter == "k" else piece
        if letter in "SVHP":
            return f"[^{self._in_set(piece[0] + letter.lower() + piece[2:])}]"
        return f"[{self._in_set(piece)}]"

    def _in_set(self, piece: str) -> str:
        if piece in ("[", "&&"):
            raise refusal(f"sets within sets in the regular expression {self._java}")
        if not piece.startswith("\\"):
            return r"\]" if piece == "]" else piece
        letter, name = piece[1], piece[2:].strip("{}")
        if letter in "ux":
            return _character(chr(int(name, 16))) if name else self._unknown(piece)
        if letter in "svh" or (letter == "p" and name in _SETS):
            return _SETS[name or letter]
        if letter in "pP" and re.fullmatch(r"[LMNPSZ][a-z]?", name):
            self.needs_re2 = True
            return piece
        if letter == "S":
            return r"\x00-\x08\x0e-\x1f!-" + "\U0010ffff"
        if letter.isascii() and letter.isalnum():
            return piece if letter in "dDwWtnrfa" else self._unknown(piece)
        return _character(letter)

    def _unknown(self, piece: str) -> str:
        raise refusal(f"{piece} in the regular expression {self._java}")


def _character(character: str) -> str:
    return character if character.isalnum() or not character.isascii() else f"\\x{ord(character):02x}"
