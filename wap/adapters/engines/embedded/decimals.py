"""Decimal arithmetic, with Spark's result types and its rounding."""

import decimal

import pyarrow as pa

from wap.adapters.engines.embedded.casts import cast
from wap.adapters.engines.embedded.terms import Term, once
from wap.adapters.engines.embedded.types import STRING, duckdb_type
from wap.core.sql.types import MAX_PRECISION, as_decimal

_LEAST_SCALE = 6  # what Spark keeps of a fraction when a result would pass 38 digits
_EXACT = decimal.Context(prec=4 * MAX_PRECISION, rounding=decimal.ROUND_DOWN)
_OPERATIONS = {"+": _EXACT.add, "-": _EXACT.subtract, "*": _EXACT.multiply, "/": _EXACT.divide, "%": _EXACT.remainder}


def decimal_arithmetic(left: Term, sign: str, right: Term) -> Term:
    """Applies +, -, *, / or % to two exact numbers. A zero divisor gives null."""
    a, b = as_decimal(left.type), as_decimal(right.type)
    whole_a, whole_b, scale = a.precision - a.scale, b.precision - b.scale, max(a.scale, b.scale)
    whole, scale = {
        "*": (whole_a + whole_b + 1, a.scale + b.scale),
        "/": (whole_a + b.scale, max(_LEAST_SCALE, a.scale + b.precision + 1)),
        "%": (min(whole_a, whole_b), scale),
    }.get(sign, (max(whole_a, whole_b) + 1, scale))
    kept = min(scale, max(MAX_PRECISION - whole, _LEAST_SCALE))
    result = pa.decimal128(min(whole + kept, MAX_PRECISION), kept)
    if sign == "/":
        return quotient(left, right, result)
    if max(whole, whole_a, whole_b) + scale > MAX_PRECISION:
        return _in_python(left, sign, right, result)
    if sign == "*":
        first, second = cast(left, pa.decimal128(result.precision, a.scale)), cast(right, b)
        if result.precision > 18:  # DuckDB multiplies in 64 bits unless a factor is wider
            first = cast(left, pa.decimal128(MAX_PRECISION, a.scale))
    else:
        both = pa.decimal128(max(whole, whole_a, whole_b) + scale, scale)
        first, second = cast(left, both), cast(right, both)
    divisor = f"nullif({second.sql}, 0)" if sign == "%" else second.sql
    return Term(f"({first.sql} {sign} {divisor})::{duckdb_type(result)}", result)


def quotient(left: Term, right: Term, result: pa.DataType) -> Term:
    """Divides two decimals by their digits as whole numbers, rounding half up. DuckDB would use doubles."""
    a, b = as_decimal(left.type), as_decimal(right.type)
    shift = result.scale - a.scale + b.scale
    widest = max(a.precision + shift, a.precision + a.scale, b.precision + b.scale)
    if shift < 0 or widest >= MAX_PRECISION:
        return _in_python(left, "/", right, result)
    dividend = f"({digits_of(left)} * '{10**shift}'::HUGEINT)"
    digits = once(lambda x, y: f"(2 * {x} + sign({x}) * abs({y})) // nullif(2 * {y}, 0)", dividend, digits_of(right))
    unit = f"'1e-{result.scale}'::DECIMAL(38, {result.scale})"
    return Term(f"({digits}::DECIMAL(38, 0) * {unit})::{duckdb_type(result)}", result)


def digits_of(value: Term) -> str:
    """Returns SQL for a decimal's digits as a whole number: 125 for 1.25."""
    scale = as_decimal(value.type).scale
    return f"({value.sql}::DECIMAL(38, {scale}) * {10**scale})::HUGEINT" if scale else f"{value.sql}::HUGEINT"


def _in_python(left: Term, sign: str, right: Term, result: pa.DataType) -> Term:
    both = f"{cast(left, STRING).sql} || ' ' || {cast(right, STRING).sql}"
    return Term(f"CAST(wap_decimal({both}, '{sign}{result.scale}') AS {duckdb_type(result)})", result)


def wap_decimal(both: str, sign_and_scale: str) -> str | None:
    """Calculates, in Python, a result whose exact digits are more than DuckDB can hold."""
    (left, right), sign, scale = map(decimal.Decimal, both.split()), sign_and_scale[0], int(sign_and_scale[1:])
    if sign in "/%" and not right:
        return None
    exact = _OPERATIONS[sign](left, right)
    return format(exact.quantize(decimal.Decimal(f"1e-{scale}"), decimal.ROUND_HALF_UP, _EXACT), "f")
