"""Vets a user's SQL that is about many rows at once, such as `sum(amount) > 0`, and finds the aggregates in it."""

from dataclasses import dataclass
from functools import lru_cache

from sqlglot import Token, TokenType, exp

from wap.core.sql.user_sql import columns_read, parse_condition, parse_expression, tokens_of

_COUNTS = {"count", "count_if", "approx_count_distinct", "regr_count"}
# These keep many values of a group, which would slow Spark's main scan many times over.
_HEAVY = {"median", "mode", "percentile", "percentile_approx", "approx_percentile", "approx_count_distinct"}
_COLLECTING = {"collect_list", "collect_set", "array_agg"}
_AGGREGATES = {
    *(*_COUNTS, *_HEAVY, *_COLLECTING, "sum", "try_sum", "avg", "try_avg", "mean", "min", "max", "min_by", "max_by"),
    *("std", "stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop", "skewness", "kurtosis"),
    *("corr", "covar_pop", "covar_samp", "bool_and", "bool_or", "every", "bit_and", "bit_or", "bit_xor"),
}
_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}


@dataclass(frozen=True)
class Call:
    """One aggregate, as the user wrote it."""

    name: str
    sql: str
    is_distinct: bool

    @property
    def is_count(self) -> bool:
        return self.name in _COUNTS

    @property
    def is_figure(self) -> bool:
        """Whether its value is small enough to show."""
        return self.name not in _COLLECTING

    @property
    def is_heavy(self) -> bool:
        return self.is_distinct or self.name in _HEAVY or not self.is_figure


@dataclass(frozen=True)
class Summary:
    """An expression of aggregates, which has one value for a group of rows."""

    calls: tuple[Call, ...]
    columns: tuple[str, ...]


@lru_cache(maxsize=256)
def parse_summary(sql: str) -> Summary | None:
    """Vets an expression, and returns None if it has no aggregate. It raises ValueError for one that mixes the two."""
    parsed = parse_expression(sql)
    tokens, calls, rest, index, position = tokens_of(sql), [], "", 0, 0
    while index < len(tokens):
        if (last := _end_of_aggregate(tokens, index)) is None:
            index += 1
            continue
        if any(_end_of_aggregate(tokens, inner) for inner in range(index + 1, last)):
            raise ValueError("one aggregate cannot stand inside another")
        is_distinct = tokens[index + 2].token_type == TokenType.DISTINCT
        calls.append(Call(tokens[index].text.lower(), sql[tokens[index].start : tokens[last].end + 1], is_distinct))
        rest, position, index = f"{rest}{sql[position : tokens[index].start]} (0) ", tokens[last].end + 1, last + 1
    if not calls:
        return None
    if parsed.find(exp.Window):
        raise ValueError("it cannot have a window. Use an UnexpectedRowsExpectation")
    if loose := columns_read(parse_condition(rest + sql[position:])):
        raise ValueError(f"{loose[0]} is of one row, and {calls[0].sql} is of all. Put it in an aggregate, such as max")
    return Summary(tuple(dict.fromkeys(calls)), tuple(dict.fromkeys(columns_read(parsed))))


def _end_of_aggregate(tokens: list[Token], index: int) -> int | None:
    """Returns the position of the last token of the aggregate that starts here, with its FILTER, if one does."""
    if tokens[index].text.lower() not in _AGGREGATES or (last := _closing(tokens, index + 1)) is None:
        return None
    has_filter = tokens[last + 1 :] and tokens[last + 1].token_type == TokenType.FILTER
    return (has_filter and _closing(tokens, last + 2)) or last


def _closing(tokens: list[Token], opening: int) -> int | None:
    if opening >= len(tokens) or tokens[opening].token_type != TokenType.L_PAREN:
        return None
    depth = 0
    for index in range(opening, len(tokens)):
        if not (depth := depth + _DEPTH.get(tokens[index].token_type, 0)):
            return index
    return None
