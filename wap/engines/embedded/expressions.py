"""Each piece of Spark SQL that the embedded engine runs. A test compares every one with Spark; the rest are refused."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds
from sqlglot import exp

from wap.engines.embedded.casts import alike, cast
from wap.engines.embedded.regex import plain_regex, regex_test
from wap.engines.embedded.terms import INTERVAL, Term, common_type, decimal, decimal_of, duckdb_type, refusal, text
from wap.errors import QueryError
from wap.sql.functions import TEXT_TESTS
from wap.sql.types import MAX_PRECISION, TIMESTAMP, from_parsed, is_number, is_time

Translate = Callable[[exp.Expr], Term]
Rule = Callable[[Translate, Any], Term]
BOOLEAN, INT, BIGINT, DOUBLE, STRING, DATE = pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.string(), pa.date32()
_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Mod: "%"}
_INTERVAL_UNITS = {"YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"}


def _call(template: str, result: pa.DataType, **arguments: pa.DataType) -> Rule:
    """A function whose arguments, named as sqlglot names them, Spark casts to fixed types."""

    def rule(term: Translate, node: exp.Expr) -> Term:
        given = {name for name, value in node.args.items() if isinstance(value, exp.Expr)}
        if given != set(arguments):
            raise refusal(node.sql("spark"))
        return Term(f"({template.format(*(cast(term(node.args[n]), t).sql for n, t in arguments.items()))})", result)

    return rule


def _constant(term: Term, node: exp.Expr) -> str:
    if term.constant is None:
        raise refusal(f"{node.sql('spark')}, whose argument is not a literal")
    return term.constant


def _literal(_: Translate, node: exp.Expr) -> Term:
    if node.is_string or isinstance(node, exp.RawString):
        return Term(text(node.name), STRING, node.name)
    return _number(node.name)


def _number(digits: str) -> Term:
    if "e" in digits.lower():
        return Term(f"CAST('{digits}' AS DOUBLE)", DOUBLE, digits)
    if "." not in digits and abs(int(digits)) < 2**63:
        return Term(f"({digits})", INT if abs(int(digits)) < 2**31 else BIGINT, digits)
    scale = len(digits.partition(".")[2])
    type_ = decimal(max(len(Decimal(digits).as_tuple().digits), scale), scale)
    return Term(f"CAST('{digits}' AS {duckdb_type(type_)})", type_, digits)


def _negative(term: Translate, node: exp.Neg) -> Term:
    if node.this.is_number and isinstance(node.this, exp.Literal):
        return _number(f"-{node.this.name}")
    value = _numeric(term(node.this))
    return Term(f"(- {value.sql})", value.type)


def _numeric(value: Term) -> Term:
    return cast(value, DOUBLE) if value.type == STRING else value


def _condition(value: Term) -> str:
    if value.type not in (BOOLEAN, pa.null()):
        raise QueryError("a value stands where a condition must, such as amount > 0")
    return value.sql


def _connective(term: Translate, node: exp.Connector) -> Term:
    word, decided = ("AND", "FALSE") if isinstance(node, exp.And) else ("OR", "TRUE")
    first, *rest = (_condition(term(part)) for part in node.flatten(unnest=False))
    for part in rest:
        # Spark stops at the side that decides, so `b <> 0 AND a / b > 1` never divides by zero.
        guarded = f"CASE WHEN {first} IS DISTINCT FROM {decided} THEN {part} END" if "error(" in part else part
        first = f"({first} {word} {guarded})"
    return Term(first, BOOLEAN)


def _comparison(sign: str) -> Rule:
    def rule(term: Translate, node: exp.Binary) -> Term:
        left, right = alike([term(node.left), term(node.right)])
        return Term(f"({left.sql} {sign} {right.sql})", BOOLEAN)

    return rule


def _between(term: Translate, node: exp.Between) -> Term:
    subject = term(node.this)
    (a, low), (b, high) = (alike([subject, term(node.args[bound])]) for bound in ("low", "high"))
    return Term(f"({a.sql} >= {low.sql} AND {b.sql} <= {high.sql})", BOOLEAN)


def _in(term: Translate, node: exp.In) -> Term:
    if query := node.args.get("query"):
        return Term(f"({term(node.this).sql} IN {term(query.this).sql})", BOOLEAN)
    subject, *values = alike([term(part) for part in (node.this, *node.expressions)])
    return Term(f"({subject.sql} IN ({', '.join(value.sql for value in values)}))", BOOLEAN)


def _is(term: Translate, node: exp.Is) -> Term:
    test = f"({term(node.this).sql} IS {term(node.expression).sql})"
    return Term(f"(NOT {test})" if node.args.get("negate") else test, BOOLEAN)


def _like(term: Translate, node: exp.Expr) -> Term:
    like, escape = (node.this, node.expression.name) if isinstance(node, exp.Escape) else (node, "\\")
    subject, pattern = cast(term(like.this), STRING).sql, _constant(term(like.expression), node)
    if escape in re.sub(f"{re.escape(escape)}[%_{re.escape(escape)}]", "", pattern):
        raise QueryError(f"in the pattern {pattern}, {escape} must come before %, _ or itself")
    if isinstance(like, exp.ILike):
        subject, pattern = _recased("lower", subject), pattern.lower()
    test = f"({subject} LIKE {text(pattern)} ESCAPE {text(escape)})"
    return Term(f"(NOT {test})" if like.args.get("negate") else test, BOOLEAN)


def _recased(case: str, sql: str) -> str:
    # DuckDB maps one letter to one letter; Spark, like Python, turns ß into SS.
    return f"CASE WHEN strlen({sql}) = length({sql}) THEN {case}({sql}) ELSE wap_{case}({sql}, '') END"


def _choice(term: Translate, node: exp.Case | exp.If) -> Term:
    branches, otherwise = ([node], "false") if isinstance(node, exp.If) else (node.args["ifs"], "default")
    subject = node.this if isinstance(node, exp.Case) else None
    tests = [term(subject.eq(branch.this) if subject else branch.this) for branch in branches]
    outcomes = [term(branch.args["true"]) for branch in branches] + [term(node.args.get(otherwise) or exp.Null())]
    *values, last = alike(outcomes)
    whens = " ".join(f"WHEN {_condition(test)} THEN {value.sql}" for test, value in zip(tests, values, strict=True))
    return Term(f"CASE {whens} ELSE {last.sql} END", common_type(outcomes))


def _among_alike(function: str) -> Rule:
    def rule(term: Translate, node: exp.Expr) -> Term:
        terms = [term(part) for part in node.iter_expressions()]
        return Term(f"{function}({', '.join(value.sql for value in alike(terms))})", common_type(terms))

    return rule


def _arithmetic(term: Translate, node: exp.Binary) -> Term:
    left, right, sign = term(node.left), term(node.right), _SIGNS[type(node)]
    if pa.null() in (left.type, right.type):
        return Term(f"({left.sql} {sign} {right.sql})", pa.null())
    if is_time(left.type) and sign in "+-" and right.type == INTERVAL:
        whole_days = left.type == DATE and right.constant not in ("HOUR", "MINUTE", "SECOND")
        moved = Term(f"({cast(left, TIMESTAMP).sql} {sign} {right.sql})", TIMESTAMP)
        return cast(moved, left.type if whole_days or left.type != DATE else TIMESTAMP)
    if left.type == DATE and sign in "+-" and right.type == INT:
        return Term(f"({left.sql} {sign} {right.sql})", DATE)
    if not is_number(type_ := DOUBLE if left.type == right.type == STRING else common_type([left, right])):
        raise refusal(node.sql("spark"))
    if kinds.is_decimal(type_):
        a, b = decimal_of(left), decimal_of(right)
        if sign == "*":
            product = decimal(a.precision + b.precision + 1, a.scale + b.scale)
            return Term(f"({cast(left, decimal(MAX_PRECISION, a.scale)).sql} * {cast(right, b).sql})", product)
        type_ = decimal(type_.precision + (sign != "%"), type_.scale)
    left_sql, right_sql = cast(left, type_).sql, cast(right, type_).sql
    return Term(_divided(left_sql, "%", right_sql, right) if sign == "%" else f"({left_sql} {sign} {right_sql})", type_)


def _divided(left: str, sign: str, right: str, divisor: Term) -> str:
    if divisor.constant and is_number(divisor.type) and float(divisor.constant):
        return f"({left} {sign} {right})"
    return f"CASE WHEN {right} = 0 AND {left} IS NOT NULL THEN error('division by zero') ELSE {left} {sign} {right} END"


def _division(term: Translate, node: exp.Expr) -> Term:
    left, right = term(node.this), term(node.expression)
    if kinds.is_decimal(common_type([left, right])) and pa.null() not in (left.type, right.type):
        raise refusal(f"{node.sql('spark')}, a division of decimals (cast one side to double)")
    dividend, divisor = cast(left, DOUBLE).sql, cast(right, DOUBLE).sql
    if isinstance(node, exp.SafeDivide):
        return Term(f"({dividend} / nullif({divisor}, 0))", DOUBLE)
    return Term(_divided(dividend, "/", divisor, right), DOUBLE)


def _interval(_: Translate, node: exp.Interval) -> Term:
    unit = node.text("unit").upper().removesuffix("S")
    if unit not in _INTERVAL_UNITS or not re.fullmatch(r"-?\d+", node.name):
        raise refusal(node.sql("spark"))
    return Term(f"INTERVAL '{node.name} {unit}'", INTERVAL, unit)


def _round(term: Translate, node: exp.Round) -> Term:
    value = _numeric(term(node.this))
    places = int(_constant(term(node.args["decimals"]), node)) if node.args.get("decimals") else 0
    if kinds.is_decimal(value.type) and places >= 0:
        scale = min(places, value.type.scale)
        return Term(f"round({value.sql}, {scale})", decimal(value.type.precision - value.type.scale + 1 + scale, scale))
    if not kinds.is_floating(value.type):
        return Term(f"round({value.sql}, {places})", value.type)
    rounded = cast(cast(value, decimal(MAX_PRECISION, max(places, 0))), value.type).sql
    if not 0 <= places <= 15:
        raise refusal(node.sql("spark"))
    return Term(f"CASE WHEN abs({value.sql}) < 1e17 THEN {rounded} ELSE {value.sql} END", value.type)


def _whole(function: str) -> Rule:
    def rule(term: Translate, node: exp.Expr) -> Term:
        value = _numeric(term(node.this))
        if node.args.get("decimals"):
            raise refusal(node.sql("spark"))
        if kinds.is_decimal(value.type):
            return Term(f"{function}({value.sql})", decimal(value.type.precision - value.type.scale + 1, 0))
        if not kinds.is_floating(value.type):
            return cast(value, BIGINT)
        # Java turns NaN into 0, and stops at the ends of a long.
        x, most = value.sql, 2**63 - 1
        ends = f"CASE WHEN isnan({x}) THEN 0 WHEN {x} > 0 THEN {most} WHEN {x} < 0 THEN {-most - 1} END"
        return Term(f"CAST(coalesce(TRY_CAST({function}({value.sql}) AS BIGINT), {ends}) AS BIGINT)", BIGINT)

    return rule


def _absolute(term: Translate, node: exp.Abs) -> Term:
    value = _numeric(term(node.this))
    return Term(f"abs({value.sql})", value.type)


def _cast(term: Translate, node: exp.Cast) -> Term:
    try:
        target = from_parsed(node.to)
    except (KeyError, ValueError):
        raise refusal(node.sql("spark")) from None
    if isinstance(node.this, exp.Anonymous) and node.this.name.lower() == "conv" and target == BIGINT:
        return _hexadecimal(term, node.this)
    return cast(term(node.this), target, or_null=bool(node.args.get("safe")))  # sqlglot reads both casts as TryCast


def _hexadecimal(term: Translate, node: exp.Anonymous) -> Term:
    digits, *bases = node.expressions
    if [base.name for base in bases] != ["16", "10"] or not digits.find(exp.MD5):
        raise refusal(node.sql("spark"))
    return Term(f"CAST('0x' || {term(digits).sql} AS BIGINT)", BIGINT)


def _length(term: Translate, node: exp.Length) -> Term:
    value = term(node.this)
    sql = f"octet_length({value.sql})" if value.type == pa.binary() else f"length({cast(value, STRING).sql})"
    return Term(sql, INT)


def _trim(term: Translate, node: exp.Trim) -> Term:
    function = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")).upper(), "trim")
    characters = term(node.expression).sql if node.expression else "' '"
    return Term(f"{function}({cast(term(node.this), STRING).sql}, {characters})", STRING)


def _substring(term: Translate, node: exp.Substring) -> Term:
    numbers = [int(_constant(term(node.args[name]), node)) for name in ("start", "length") if node.args.get(name)]
    if min(numbers) < 0:
        raise refusal(f"{node.sql('spark')}, which counts backwards (use right())")
    start, *length = numbers
    return Term(
        f"substring({', '.join(map(str, [cast(term(node.this), STRING).sql, max(start, 1), *length]))})", STRING
    )


def _before_first(term: Translate, node: exp.SubstringIndex) -> Term:
    delimiter = _constant(term(node.args["delimiter"]), node)
    if node.args["count"].name != "1" or not node.args["count"].is_int or not delimiter:
        raise refusal(node.sql("spark"))
    return Term(f"split_part({cast(term(node.this), STRING).sql}, {text(delimiter)}, 1)", STRING)


def _joined(template: str, separator: str) -> Rule:
    def rule(term: Translate, node: exp.Expr) -> Term:
        return Term(template.format(separator.join(cast(term(p), STRING).sql for p in node.iter_expressions())), STRING)

    return rule


def _regex_match(term: Translate, node: exp.RegexpLike) -> Term:
    return Term(regex_test(cast(term(node.this), STRING).sql, _constant(term(node.expression), node)), BOOLEAN)


def _regex_replace(term: Translate, node: exp.RegexpReplace) -> Term:
    pattern, replacement = (_constant(term(node.args[name]), node) for name in ("expression", "replacement"))
    if "$" in replacement or "\\" in replacement or node.args.get("position") or re.fullmatch(pattern, ""):
        raise refusal(node.sql("spark"))
    subject = cast(term(node.this), STRING).sql
    return Term(f"regexp_replace({subject}, {plain_regex(pattern)}, {text(replacement)}, 'g')", STRING)


def _days_later(term: Translate, node: exp.TsOrDsAdd) -> Term:
    if node.text("unit").upper() != "DAY":
        raise refusal(node.sql("spark"))
    return Term(f"({cast(term(node.this), DATE).sql} + {cast(term(node.expression), INT).sql})", DATE)


def _size(term: Translate, node: exp.ArraySize) -> Term:
    value = term(node.this)
    return Term(f"CAST({'cardinality' if kinds.is_map(value.type) else 'len'}({value.sql}) AS INT)", INT)


def _named(term: Translate, node: exp.Anonymous) -> Term:
    name = node.name.lower()
    if name not in (*TEXT_TESTS, "isnull", "isnotnull"):
        raise refusal(node.sql("spark"))
    arguments = ", ".join(term(argument).sql for argument in node.expressions)
    if name in TEXT_TESTS:
        return Term(f"{name}({arguments})", BOOLEAN)
    return Term(f"({arguments} IS {'NULL' if name == 'isnull' else 'NOT NULL'})", BOOLEAN)


def aggregate_rule(term: Translate, node: exp.Expr, over: str = "") -> Term:
    if isinstance(node, exp.RowNumber | exp.Rank):
        return Term(f"{'rank' if isinstance(node, exp.Rank) else 'row_number'}(){over}", INT)
    distinct = isinstance(node.this, exp.Distinct) and len(node.this.expressions) == 1
    argument = node.this.expressions[0] if distinct else node.this
    value = Term("*", INT) if isinstance(argument, exp.Star) else term(argument)

    def of(function: str, sql: str) -> str:
        return f"{function}({'DISTINCT ' * distinct}{sql}){over}"

    match node:
        case exp.Count() if not node.expressions:
            return Term(of("count", value.sql), BIGINT)
        case exp.CountIf():
            return Term(of("count", f"CASE WHEN {_condition(value)} THEN 1 END"), BIGINT)
        case exp.Min() | exp.Max() | exp.Lag() if len(list(node.iter_expressions())) == 1:
            return Term(of(node.key, value.sql), value.type)
        case exp.Sum() if kinds.is_integer(value.type):
            return Term(f"CAST({of('sum', value.sql)} AS BIGINT)", BIGINT)
        case exp.Sum() if kinds.is_decimal(value.type):
            return Term(of("sum", value.sql), decimal(min(value.type.precision + 10, MAX_PRECISION), value.type.scale))
        case exp.Sum() | exp.Avg() | exp.StddevSamp() | exp.Stddev() if not kinds.is_decimal(value.type):
            function = "stddev_samp" if node.key.startswith("stddev") else node.key
            return Term(of(function, cast(value, DOUBLE).sql), DOUBLE)
        case exp.Quantile() if node.args["quantile"].is_number:
            return Term(of("quantile_cont", f"{cast(value, DOUBLE).sql}, {node.args['quantile'].name}"), DOUBLE)
        case exp.ArrayAgg() if not over:
            return Term(f"coalesce({of('list', value.sql)} FILTER ({value.sql} IS NOT NULL), [])", pa.list_(value.type))
    raise refusal(node.sql("spark"))


_AGGREGATES = (
    exp.Count,
    exp.CountIf,
    exp.Min,
    exp.Max,
    exp.Sum,
    exp.Avg,
    exp.Stddev,
    exp.StddevSamp,
    exp.Quantile,
    exp.ArrayAgg,
)
RULES: dict[type[exp.Expr], Rule] = {
    exp.Literal: _literal,
    exp.RawString: _literal,
    exp.Null: lambda _, __: Term("NULL", pa.null()),
    exp.Boolean: lambda _, node: Term(str(node.this).upper(), BOOLEAN),
    exp.Interval: _interval,
    exp.Paren: lambda term, node: term(node.this),
    exp.Not: lambda term, node: Term(f"(NOT {_condition(term(node.this))})", BOOLEAN),
    exp.And: _connective,
    exp.Or: _connective,
    exp.EQ: _comparison("="),
    exp.NEQ: _comparison("<>"),
    exp.GT: _comparison(">"),
    exp.GTE: _comparison(">="),
    exp.LT: _comparison("<"),
    exp.LTE: _comparison("<="),
    exp.NullSafeEQ: _comparison("IS NOT DISTINCT FROM"),
    exp.NullSafeNEQ: _comparison("IS DISTINCT FROM"),
    exp.Between: _between,
    exp.In: _in,
    exp.Is: _is,
    exp.Exists: lambda term, node: Term(f"EXISTS {term(node.this).sql}", BOOLEAN),
    exp.Case: _choice,
    exp.If: _choice,
    exp.Coalesce: _among_alike("coalesce"),
    exp.Nullif: _among_alike("nullif"),
    exp.Greatest: _among_alike("greatest"),
    exp.Least: _among_alike("least"),
    exp.Cast: _cast,
    exp.TryCast: _cast,
    exp.Neg: _negative,
    **dict.fromkeys(_SIGNS, _arithmetic),
    exp.Div: _division,
    exp.SafeDivide: _division,
    exp.Abs: _absolute,
    exp.Round: _round,
    exp.Floor: _whole("floor"),
    exp.Ceil: _whole("ceil"),
    exp.Sqrt: _call("sqrt(CASE WHEN {0} < 0 THEN CAST('nan' AS DOUBLE) ELSE {0} END)", DOUBLE, this=DOUBLE),
    exp.IsNan: _call("coalesce(isnan({0}), FALSE)", BOOLEAN, this=DOUBLE),
    exp.Nanvl: _call("CASE WHEN isnan({0}) THEN {1} ELSE {0} END", DOUBLE, this=DOUBLE, expression=DOUBLE),
    exp.Length: _length,
    exp.Upper: _call(_recased("upper", "{0}"), STRING, this=STRING),
    exp.Lower: _call(_recased("lower", "{0}"), STRING, this=STRING),
    exp.Trim: _trim,
    exp.Substring: _substring,
    exp.SubstringIndex: _before_first,
    exp.Left: _call("left({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)", STRING, this=STRING, expression=INT),
    exp.Right: _call("right({0}, CASE WHEN {1} < 0 THEN 0 ELSE {1} END)", STRING, this=STRING, expression=INT),
    exp.Concat: _joined("({})", " || "),
    exp.DPipe: _joined("({})", " || "),
    exp.ConcatWs: _joined("concat_ws({})", ", "),
    exp.Replace: _call("replace({0}, {1}, {2})", STRING, this=STRING, expression=STRING, replacement=STRING),
    exp.StartsWith: _call("starts_with({0}, {1})", BOOLEAN, this=STRING, expression=STRING),
    exp.EndsWith: _call("ends_with({0}, {1})", BOOLEAN, this=STRING, expression=STRING),
    exp.Contains: _call("contains({0}, {1})", BOOLEAN, this=STRING, expression=STRING),
    exp.StrPosition: _call("strpos({0}, {1})", INT, this=STRING, substr=STRING),
    exp.MD5: _call("md5({0})", STRING, this=STRING),
    exp.Like: _like,
    exp.ILike: _like,
    exp.Escape: _like,
    exp.RegexpLike: _regex_match,
    exp.RegexpReplace: _regex_replace,
    exp.TsOrDsToDate: _call("{0}", DATE, this=DATE),
    exp.Year: _call("year({0})", INT, this=DATE),
    exp.Quarter: _call("quarter({0})", INT, this=DATE),
    exp.Month: _call("month({0})", INT, this=DATE),
    exp.Day: _call("day({0})", INT, this=DATE),
    exp.DayOfMonth: _call("day({0})", INT, this=DATE),
    exp.DayOfWeek: _call("dayofweek({0}) + 1", INT, this=DATE),
    exp.Hour: _call("hour({0})", INT, this=TIMESTAMP),
    exp.Minute: _call("minute({0})", INT, this=TIMESTAMP),
    exp.Second: _call("second({0})", INT, this=TIMESTAMP),
    exp.DateDiff: _call("{0} - {1}", INT, this=DATE, expression=DATE),
    exp.TsOrDsAdd: _days_later,
    exp.UnixDate: _call("{0} - DATE '1970-01-01'", INT, this=DATE),
    exp.UnixMicros: _call("epoch_us({0})", BIGINT, this=TIMESTAMP),
    exp.ArraySize: _size,
    exp.Anonymous: _named,
    **dict.fromkeys(_AGGREGATES, aggregate_rule),
}
