"""The dimensions of quality, and the one that each check speaks to."""

import re
from enum import StrEnum


class Dimension(StrEnum):
    COMPLETENESS = "completeness"  # the values are there
    UNIQUENESS = "uniqueness"  # once each
    CONSISTENCY = "consistency"  # and agree with other columns and tables
    ACCURACY = "accuracy"  # they lie where true values can
    INTERPRETABILITY = "interpretability"  # in a form that can be read
    TIMELINESS = "timeliness"  # and are recent enough


_BY_NAME = {  # of wap's own checks, and of expectations
    Dimension.UNIQUENESS: r"key|expect_.*unique.*",
    Dimension.COMPLETENESS: r"row_count|expect_.*(not_be_null|non_null|row_count).*",
    Dimension.CONSISTENCY: r"references|expect_.*(pair|multicolumn|creasing|other_table).*",
    Dimension.INTERPRETABILITY: r"cast|schema|expect_.*(regex|like|length|strftime|json|dateutil|type|to_exist).*",
}


def dimension_of(check: str, column: str | None) -> Dimension:
    """A rule on one column is about its accuracy. One with no column of its own relates several."""
    for dimension, pattern in _BY_NAME.items():
        if re.fullmatch(pattern, check):
            return dimension
    return Dimension.ACCURACY if column else Dimension.CONSISTENCY
