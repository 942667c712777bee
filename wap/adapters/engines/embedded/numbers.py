"""Translates number literals, arithmetic and rounding."""

from decimal import Decimal
from functools import partial

import pyarrow as pa
from pyarrow import types as kinds

from wap.adapters.engines.embedded.casts import call, cast, coerce, common_type
from wap.adapters.engines.embedded.decimals import decimal_arithmetic
from wap.adapters.engines.embedded.errors import Unlisted
from wap.adapters.engines.embedded.terms import Function, Term, constant_integer, integer, once, require
from wap.adapters.engines.embedded.types import BIGINT, BOOLEAN, DOUBLE, INT, STRING, VOID, duckdb_type
from wap.core.errors import QueryError
from wap.core.sql.types import MAX_PRECISION, is_number

_LONGEST_REPEATED = 1000  # characters of SQL that may be repeated
_ZERO = integer(0)


def number(digits: str) -> Term:
    """Translates a number literal, with the type that Spark gives it."""
    if "e" in digits.lower():
        return Term(f"'{digits}'::DOUBLE", DOUBLE, digits)
    if "." not in digits and -(2**63) <= int(digits) < 2**63:
        return integer(int(digits))
    scale = len(digits.partition(".")[2])
    if (precision := max(len(Decimal(digits).as_tuple().digits), scale)) > MAX_PRECISION:
        raise QueryError(f"the number {digits} has over {MAX_PRECISION} digits")
    return Term(f"'{digits}'::DECIMAL({precision}, {scale})", pa.decimal128(precision, scale), digits)


def numeric(value: Term) -> Term:
    """Returns the term as a number. Text is cast to a double, as in Spark."""
    return cast(value, DOUBLE) if value.type == STRING else require(value, is_number, "a number")


def operands(left: Term, right: Term) -> list[Term]:
    """Returns the two terms, with a whole literal beside a decimal typed as a decimal of just its own digits."""

    def fitted(term: Term, other: Term) -> Term:
        is_whole = term.constant is not None and kinds.is_integer(term.type) and term.type != pa.int8()
        return number(f"{term.constant}.") if is_whole and kinds.is_decimal(other.type) else term

    return [fitted(left, right), fitted(right, left)]


def unless_null(first: Term, second: Term, result: Term) -> Term:
    """Guards `result`, so that `second` raises no error where `first` is null. Spark does not evaluate it there."""
    if first.constant is not None or "error(" not in second.sql or len(first.sql) > _LONGEST_REPEATED:
        return result
    return Term(f"(CASE WHEN {first.sql} IS NOT NULL THEN {result.sql} END)", result.type)


def _numbers(left: Term, right: Term) -> list[Term]:
    if left.type == right.type == STRING:
        raise QueryError("arithmetic needs a number on one side at least; cast the text")
    pair = operands(*(term if term.type == STRING else numeric(term) for term in (left, right)))
    return pair if kinds.is_decimal(common_type(pair)) and VOID not in (left.type, right.type) else coerce(pair)


def arithmetic(first: Term, sign: str, second: Term) -> Term:
    if sign in "/%":
        return _divide(first, sign, second)
    left, right = _numbers(first, second)
    if VOID in (first.type, second.type):
        return Term(f"({first.sql} {sign} {second.sql})", VOID)
    if kinds.is_decimal(left.type) or kinds.is_decimal(right.type):
        return unless_null(left, right, decimal_arithmetic(left, sign, right))
    # The leading + keeps DuckDB from turning `i + 1 > 0` into `i > -1`, which would hide an overflow.
    return unless_null(left, right, Term(f"(+({left.sql} {sign} {right.sql}))", left.type))


def _divide(first: Term, sign: str, second: Term, *, or_null: bool = False) -> Term:
    left, right = _numbers(first, second)
    if VOID in (first.type, second.type):
        return Term(f"({first.sql} {sign} {second.sql})", VOID)
    exact = kinds.is_decimal(left.type) or kinds.is_decimal(right.type)
    if sign == "/" and not exact:
        left, right = cast(left, DOUBLE), cast(right, DOUBLE)

    def result(dividend: str, divisor: str) -> Term:
        if exact:
            return decimal_arithmetic(Term(dividend, left.type), sign, Term(divisor, right.type))
        return Term(f"({dividend} {sign} {divisor})", left.type)

    def guarded(dividend: str, divisor: str) -> str:
        failure = "NULL" if or_null else "error('division by zero')"
        by_zero = f"{divisor} = 0 AND {dividend} IS NOT NULL"
        return f"CASE WHEN {by_zero} THEN {failure} ELSE {result(dividend, divisor).sql} END"

    if second.constant and is_number(second.type) and float(second.constant):
        return result(left.sql, right.sql)
    return Term(once(guarded, left.sql, right.sql), result("", "").type)


def whole_quotient(left: Term, right: Term) -> Term:
    if any(kinds.is_decimal(term.type) for term in (left, right)):
        return cast(arithmetic(arithmetic(left, "-", arithmetic(left, "%", right)), "/", right), BIGINT)
    dividend, divisor = (require(term, kinds.is_integer, "a whole number or a decimal") for term in (left, right))
    return _divide(cast(dividend, BIGINT), "//", divisor)


def _pmod(left: Term, right: Term) -> Term:
    rest = arithmetic(left, "%", right)

    def body(remainder: str, divisor: str) -> str:
        modulus = Term(divisor, right.type, right.constant)
        lifted = arithmetic(arithmetic(Term(remainder, rest.type), "+", modulus), "%", modulus)
        return f"CASE WHEN {remainder} < 0 THEN {cast(lifted, rest.type).sql} ELSE {remainder} END"

    return Term(once(body, rest.sql, right.sql), rest.type)


def _keeping_type(template: str, argument: Term) -> Term:
    value = numeric(argument)
    return Term(template.format(value.sql), value.type)


def _round(argument: Term, decimals: Term = _ZERO) -> Term:
    value, places = numeric(argument), constant_integer(decimals)
    if kinds.is_integer(value.type) or value.type == VOID:
        if places >= 0 or value.type == VOID:
            return value
        return Term(f"CAST(round({value.sql}::DECIMAL(38, 0), {places}) AS {duckdb_type(value.type)})", value.type)
    if not 0 <= places <= (MAX_PRECISION if kinds.is_decimal(value.type) else 15):
        raise Unlisted("at that many places")
    if kinds.is_decimal(value.type):
        scale = min(places, value.type.scale)
        precision = value.type.precision - value.type.scale + 1 + scale
        return cast(value, pa.decimal128(min(precision, MAX_PRECISION), scale))

    def body(x: str) -> str:
        rounded = cast(cast(Term(x, value.type), pa.decimal128(MAX_PRECISION, places)), value.type)
        return f"CASE WHEN abs({x}) < 1e17 THEN {rounded.sql} ELSE {x} END"

    return Term(once(body, value.sql), value.type)


def _floor_or_ceil(name: str, argument: Term, *places: Term) -> Term:
    def of_float(x: str) -> str:  # Java turns NaN into 0, and stops at the ends of a long
        ends = f"CASE WHEN isnan({x}) THEN 0 WHEN {x} > 0 THEN {2**63 - 1} WHEN {x} < 0 THEN {-(2**63)} END"
        return f"coalesce(TRY_CAST({name}({x}) AS BIGINT), {ends})::BIGINT"

    value = numeric(argument)
    if places:
        raise Unlisted("with a number of places")
    if kinds.is_decimal(value.type):
        type_ = pa.decimal128(value.type.precision - value.type.scale + bool(value.type.scale), 0)
        return Term(f"{name}({value.sql})::{duckdb_type(type_)}", type_)
    return Term(once(of_float, value.sql), BIGINT) if kinds.is_floating(value.type) else cast(value, BIGINT)


def _power(base: Term, exponent: Term) -> Term:
    # Java and C round other powers, and logarithms, differently in the last digit.
    if exponent.constant == "2":
        return call(lambda x: f"{x} * {x}", DOUBLE, DOUBLE)(base)
    if all(term.constant and kinds.is_integer(term.type) for term in (base, exponent)):
        whole, times = constant_integer(base), constant_integer(exponent)
        if 0 <= times <= 53 and abs(whole**times) <= 2**53:
            return number(f"{whole**times}e0")
    raise Unlisted("which is not a square")


def _nanvl(value: Term, other: Term) -> Term:
    type_ = pa.float32() if common_type([value, other]) == pa.float32() else DOUBLE
    return call(lambda x, y: f"CASE WHEN isnan({x}) THEN {y} ELSE {x} END", type_, type_, type_)(value, other)


def _bigint(term: Term) -> str:
    if term.type not in (BIGINT, VOID):
        raise Unlisted("for anything but a bigint")
    return term.sql


def _one_shifted_left(value: Term, places: Term) -> Term:
    if value.constant != "1":
        raise Unlisted("for anything but 1L")
    one, by = _bigint(value), f"({cast(places, BIGINT).sql} & 63)"
    return Term(f"CASE WHEN {by} = 63 THEN (-{one} - {2**63 - 1}) ELSE {one} << {by} END", BIGINT)


negative = partial(_keeping_type, "(- {})")
_sign = call(lambda x: f"CASE WHEN isnan({x}) OR {x} = 0 THEN {x} ELSE sign({x}) END", DOUBLE, DOUBLE)
FUNCTIONS: dict[str, Function] = {
    "abs": partial(_keeping_type, "abs({})"),
    "mod": lambda left, right: arithmetic(left, "%", right),
    "pmod": _pmod,
    "try_divide": lambda left, right: _divide(left, "/", right, or_null=True),
    "round": _round,
    "floor": partial(_floor_or_ceil, "floor"),
    **dict.fromkeys(("ceil", "ceiling"), partial(_floor_or_ceil, "ceil")),
    **dict.fromkeys(("sign", "signum"), _sign),
    **dict.fromkeys(("pow", "power"), _power),
    "sqrt": call(lambda x: f"sqrt(CASE WHEN {x} < 0 THEN 'nan'::DOUBLE ELSE {x} END)", DOUBLE, DOUBLE),
    "isnan": call(lambda x: f"coalesce(isnan({x}), FALSE)", BOOLEAN, DOUBLE),
    "nanvl": _nanvl,
    "bit_count": lambda value: Term(f"bit_count({_bigint(value)})::INTEGER", INT),
    "shiftleft": _one_shifted_left,
    "shiftright": lambda value, places: Term(f"({_bigint(value)} >> {constant_integer(places) & 63})", BIGINT),
}
