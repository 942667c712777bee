"""The dimensions of quality, and the one that each check speaks to."""

import re
from enum import StrEnum

from wap.core.model.report import Kind


class Dimension(StrEnum):
    COMPLETENESS = "completeness"  # the values are there
    UNIQUENESS = "uniqueness"  # once each
    CONSISTENCY = "consistency"  # and agree with other columns and tables
    ACCURACY = "accuracy"  # they lie where true values can
    INTERPRETABILITY = "interpretability"  # in a form that can be read
    TIMELINESS = "timeliness"  # and are recent enough


_BY_KIND = {
    Kind.KEY: Dimension.UNIQUENESS,
    Kind.ROW_COUNT: Dimension.COMPLETENESS,
    Kind.REFERENCES: Dimension.CONSISTENCY,
    Kind.RECONCILE: Dimension.CONSISTENCY,
    Kind.FRESHNESS: Dimension.TIMELINESS,
    Kind.CAST: Dimension.INTERPRETABILITY,
    Kind.SCHEMA: Dimension.INTERPRETABILITY,
}
_BY_EXPECTATION = {  # words in its type
    Dimension.UNIQUENESS: "unique",
    Dimension.COMPLETENESS: "not_be_null|non_null|row_count",
    Dimension.CONSISTENCY: "pair|multicolumn|creasing|other_table",
    Dimension.INTERPRETABILITY: "regex|like|length|strftime|json|dateutil|type|to_exist",
}


def dimension_of(kind: Kind, name: str, column: str | None) -> Dimension:
    """Returns the dimension that a check measures. A rule on one column measures accuracy; on several, consistency."""
    for dimension, words in _BY_EXPECTATION.items() if kind is Kind.EXPECTATION else ():
        if re.search(words, name):
            return dimension
    return _BY_KIND.get(kind, Dimension.ACCURACY if column else Dimension.CONSISTENCY)
