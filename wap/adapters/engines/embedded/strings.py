"""Translates the functions of text."""

import re
from functools import partial

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.casts import call, cast
from wap.adapters.engines.embedded.errors import REFUSAL, Unlisted
from wap.adapters.engines.embedded.regex import regex_extract, regex_replace, regex_split, regex_test
from wap.adapters.engines.embedded.terms import Function, Term, constant_integer, constant_text, integer, string, text
from wap.adapters.engines.embedded.types import BOOLEAN, INT, STRING, VOID
from wap.core.errors import QueryError
from wap.core.sql.functions import TEXT_TESTS
from wap.core.sql.limits import MAX_MADE_SIZE

_SPACE, _NOTHING, _ONE, _ALL = string(" "), string(""), integer(1), integer(2**31 - 1)


def _text(value: Term) -> str:
    return cast(value, STRING).sql


def _recased(case: str) -> Function:
    # DuckDB maps one letter to one letter; Spark, like Python, turns ß into SS.
    return call(
        lambda s: f"CASE WHEN strlen({s}) = length({s}) THEN {case}({s}) ELSE wap_{case}({s}, '') END", STRING, STRING
    )


def like(subject: Term, literal: Term, escape: str, *, any_case: bool) -> Term:
    pattern, escaped = constant_text(literal), re.escape(escape)
    if escape in re.sub(f"{escaped}[%_{escaped}]", "", pattern):
        raise QueryError(f"in the pattern {pattern}, {escape} must come before %, _ or itself")
    if any_case:
        subject, pattern = _recased("lower")(subject), pattern.lower()
    clause = f" ESCAPE {text(escape)}" if escape in pattern else ""
    return Term(f"({_text(subject)} LIKE {text(pattern)}{clause})", BOOLEAN)


def rlike(subject: Term, pattern: Term) -> Term:
    return Term(regex_test(_text(subject), constant_text(pattern)), BOOLEAN)


def _extract(subject: Term, pattern: Term, group: Term = _ONE) -> Term:
    return Term(regex_extract(_text(subject), constant_text(pattern), constant_integer(group)), STRING)


def _replace_matches(subject: Term, pattern: Term, replacement: Term, *position: Term) -> Term:
    if position:
        raise Unlisted("from a position")
    return Term(regex_replace(_text(subject), constant_text(pattern), constant_text(replacement)), STRING)


def _split(subject: Term, pattern: Term, *limit: Term) -> Term:
    if limit:
        raise Unlisted("with a limit")
    return Term(regex_split(_text(subject), constant_text(pattern)), pa.list_(STRING))


def _text_or_binary(on_text: str, on_bytes: str, result: pa.DataType, value: Term) -> Term:
    sql = f"{on_bytes}({value.sql})" if value.type == pa.binary() else f"{on_text}({_text(value)})"
    return Term(f"{sql}::INTEGER" if result == INT else sql, result)


def _sha2(value: Term, bits: Term) -> Term:
    if constant_integer(bits) != 256:
        raise Unlisted("of another length than 256")
    return _text_or_binary("sha256", "sha256", STRING, value)


def trimmed(name: str, value: Term, characters: Term = _SPACE) -> Term:
    return call(name, STRING, STRING, STRING)(value, characters)


def _one_sided(name: str) -> Function:
    return lambda first, value=None: trimmed(name, value, first) if value else trimmed(name, first)


def substring(value: Term, start: Term = _ONE, length: Term = _ALL) -> Term:
    def body(s: str, position: str, count: str) -> str:
        first = (
            f"CASE WHEN {position} < 0 THEN length({s}) + {position} + 1 WHEN {position} = 0 THEN 1 ELSE {position} END"
        )
        taken = f"{count}::BIGINT + least({first}, 1) - 1"
        cut = f"substring({s}, greatest({first}, 1), greatest({taken}, 0))"
        return f"CASE WHEN {position} IS NOT NULL AND {count} IS NOT NULL THEN {cut} END"

    if all(kinds.is_integer(n.type) and (n.constant or "-").isdigit() for n in (start, length)):
        return Term(f"substring({_text(value)}, {max(constant_integer(start), 1)}, {constant_integer(length)})", STRING)
    return call(body, STRING, STRING, INT, INT)(value, start, length)


def _left_or_right(side: str) -> Function:
    return call(lambda s, n: f"{side}({s}, CASE WHEN {n} < 0 THEN 0 ELSE {n} END)", STRING, STRING, INT)


def _padded(name: str) -> Function:
    def body(s: str, width: str, filling: str) -> str:
        n = f"CASE WHEN {width} < 0 THEN 0 ELSE {width} END"
        too_wide = text(f"{REFUSAL}{name}() past the limit of {MAX_MADE_SIZE:,} characters")
        return (
            f"CASE WHEN {filling} = '' THEN left({s}, {n}) WHEN {width} > {MAX_MADE_SIZE} THEN error({too_wide})"
            f" ELSE {name}({s}, {n}, {filling}) END"
        )

    return lambda value, width, filling=_SPACE: call(body, STRING, STRING, INT, STRING)(value, width, filling)


def concat(*parts: Term) -> Term:
    return Term(f"({' || '.join(map(_text, parts or [_NOTHING]))})", STRING)


def _parts(value: Term, delimiter: Term) -> tuple[str, str]:
    if not constant_text(delimiter):
        raise Unlisted("with an empty delimiter")
    return _text(value), text(constant_text(delimiter))


def _substring_index(value: Term, delimiter: Term, count: Term) -> Term:
    (subject, between), n = _parts(value, delimiter), constant_integer(count)
    if n == 1:
        return Term(f"split_part({subject}, {between}, 1)", STRING)
    if n == 0 or len(constant_text(delimiter)) > 1:  # Spark lets longer delimiters overlap
        raise Unlisted
    kept = f"1, {n}" if n > 0 else f"{n}, -1"
    return Term(f"array_to_string(list_slice(string_split({subject}, {between}), {kept}), {between})", STRING)


def _split_part(value: Term, delimiter: Term, position: Term) -> Term:
    if not constant_integer(position):
        raise QueryError("split_part() counts from 1")
    return Term(f"split_part({', '.join(_parts(value, delimiter))}, {position.sql})", STRING)


def locate(part: Term, value: Term, *start: Term) -> Term:
    if start:
        raise Unlisted("from a position")
    return call("strpos", INT, STRING, STRING)(value, part)


def _conv(digits: Term, source: Term, target: Term) -> Term:
    """Translates conv() from base 16 to base 10, and only for a piece of an MD5 hash."""
    piece = re.fullmatch(r"substring\(md5\(.*, \d+, (\d+)\)", digits.sql, re.DOTALL)
    if not piece or not 0 < int(piece[1]) < 16 or (source.constant, target.constant) != ("16", "10"):
        raise Unlisted
    number = f"('0x' || {digits.sql})::BIGINT"
    return Term(f"{number}::VARCHAR", STRING, number=number)


def _hash(value: Term, *others: Term) -> Term:
    if others or value.type not in (STRING, VOID):
        raise Unlisted("of anything but one text")
    return Term(f"wap_hash({_text(value)})", INT)


def _reverse(value: Term) -> Term:
    # DuckDB's own keeps a letter and its accent together.
    return call(lambda s: f"array_to_string(list_reverse(string_split({s}, '')), '')", STRING, STRING)(value)


def wap_levenshtein(packed: str, _: str) -> str:
    """Returns the edit distance of two texts that are packed in one, after the length of the first and a colon."""
    from rapidfuzz.distance import Levenshtein

    length, _, both = packed.partition(":")
    return str(Levenshtein.distance(both[: int(length)], both[int(length) :]))


def _levenshtein(one: Term, other: Term, *threshold: Term) -> Term:
    def body(a: str, b: str) -> str:
        # DuckDB's own counts bytes.
        slow = f"wap_levenshtein(length({a}) || ':' || {a} || {b}, '')::BIGINT"
        return f"CASE WHEN strlen({a} || {b}) > length({a} || {b}) THEN {slow} ELSE levenshtein({a}, {b}) END"

    if threshold:
        raise Unlisted("with a threshold")
    return call(body, INT, STRING, STRING)(one, other)


def _concat_ws(separator: Term, first: Term, *rest: Term) -> Term:
    return Term(f"concat_ws({', '.join(map(_text, (separator, first, *rest)))})", STRING)


_length = partial(_text_or_binary, "length", "octet_length", INT)
FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("length", "len", "char_length", "character_length"), _length),
    "octet_length": partial(_text_or_binary, "strlen", "octet_length", INT),
    **dict.fromkeys(("upper", "ucase"), _recased("upper")),
    **dict.fromkeys(("lower", "lcase"), _recased("lower")),
    "btrim": lambda value, characters=_SPACE: trimmed("trim", value, characters),
    "ltrim": _one_sided("ltrim"),
    "rtrim": _one_sided("rtrim"),
    "left": _left_or_right("left"),
    "right": _left_or_right("right"),
    "lpad": _padded("lpad"),
    "rpad": _padded("rpad"),
    "concat": concat,
    "concat_ws": _concat_ws,
    "replace": lambda value, old, new=_NOTHING: call("replace", STRING, STRING, STRING, STRING)(value, old, new),
    "translate": call("translate", STRING, STRING, STRING, STRING),
    "reverse": _reverse,
    "levenshtein": _levenshtein,
    "ascii": call("ascii", INT, STRING),
    "startswith": call("starts_with", BOOLEAN, STRING, STRING),
    "endswith": call("ends_with", BOOLEAN, STRING, STRING),
    "contains": call("contains", BOOLEAN, STRING, STRING),
    "instr": lambda value, part: locate(part, value),
    "locate": locate,
    "substring_index": _substring_index,
    "split_part": _split_part,
    "md5": partial(_text_or_binary, "md5", "md5", STRING),
    "sha2": _sha2,
    "hash": _hash,
    "conv": _conv,
    **dict.fromkeys(("regexp_like", "rlike"), rlike),
    "regexp_extract": _extract,
    "regexp_replace": _replace_matches,
    "split": _split,
    **{name: call(name, BOOLEAN, STRING, STRING) for name in TEXT_TESTS},
}
