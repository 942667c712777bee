"""The faults that a drill puts into a copy of real rows."""

from dataclasses import dataclass
from datetime import timedelta

from pyarrow.types import is_floating, is_integer, is_string, is_timestamp

from wap.core.sql.types import is_number, is_time
from wap.features.drill import row_faults as rows
from wap.features.drill import value_faults as values
from wap.features.drill.row_faults import is_plain
from wap.features.drill.target import Ways
from wap.features.drill.value_faults import a_segment, at_rank, each, in_a_column, share, the_last_rows


@dataclass(frozen=True)
class Fault:
    name: str
    cause: str
    ways: Ways


_ALL, _PART, _FEW = share(1, 1), share(0.25, 1), share(0.005, 0.03)
_NULL, _NEGATED = each(lambda _: None), each(lambda x: -x)
_PADDED = each(" {}".format, "{}  ".format, "{}\r".format)

COMMON = (
    Fault("rows lost", "rows_lost", rows.lost),
    Fault("a segment lost", "segment_lost", rows.segment_lost),
    Fault("rows sent twice", "duplicates", rows.repeated),
    Fault("old rows sent again", "stale", rows.stale),
    Fault("columns swapped", "swapped_columns", rows.swapped),
    Fault("nulls", "nulls", in_a_column(is_plain, _NULL, _PART)),
    Fault("a default value", "default_value", in_a_column(is_plain, values.placeholder, _PART)),
    Fault("another unit", "unit_change", in_a_column(is_number, values.other_unit, _ALL)),
    Fault("the sign changed", "unit_change", in_a_column(is_number, _NEGATED, _ALL)),
    Fault("outliers", "outliers", in_a_column(is_number, values.spike, _FEW, 0)),
    Fault("values shifted", "shift", in_a_column(is_number, values.offset, _ALL)),
    Fault("the case changed", "format_change", in_a_column(is_string, values.other_case, _PART)),
    Fault("text padded", "format_change", in_a_column(is_string, _PADDED, _PART)),
    Fault("text cut short", "format_change", in_a_column(is_string, values.cut, _ALL)),
)
RARER = (
    Fault("an outage", "rows_lost", rows.period_lost(0.35, 0.65)),
    Fault("a late start", "rows_lost", rows.period_lost(0, 0.35)),
    Fault("a segment sent twice", "duplicates", rows.segment_repeated),
    Fault("a period replayed", "duplicates", rows.period_repeated),
    Fault("overlapping extracts", "stale", rows.overlapping),
    Fault("nulls in the last rows", "nulls", in_a_column(is_plain, _NULL, the_last_rows)),
    Fault(
        "large values nulled",
        "nulls",
        in_a_column(is_number, at_rank(0.8, lambda x, top: None if x > top else x), _ALL),
    ),
    Fault("times of 1970", "default_value", in_a_column(is_timestamp, each(values.to_epoch), share(0.1, 0.4))),
    Fault(
        "the median filled in",
        "default_value",
        in_a_column(is_number, at_rank(0.5, lambda _, x: x), share(0.3, 0.6), 0.25),
    ),
    Fault(
        "the largest integer", "default_value", in_a_column(is_number, each(lambda _: 2**31 - 1), share(0.1, 0.2), 0.05)
    ),
    Fault("Fahrenheit", "unit_change", in_a_column(is_floating, each(lambda x: x * 1.8 + 32), _ALL)),
    Fault("another unit in a segment", "unit_change", in_a_column(is_number, values.other_unit, a_segment)),
    Fault("the sign dropped", "unit_change", in_a_column(is_number, each(abs), _ALL, 0.2)),
    Fault("numbers cut to two digits", "format_change", in_a_column(is_number, each(values.to_two_digits), _ALL, 0.5)),
    Fault("times cut to the day", "format_change", in_a_column(is_timestamp, each(values.to_midnight), _ALL, 0.5)),
    Fault("times cut to the hour", "format_change", in_a_column(is_timestamp, each(values.to_the_hour), _ALL, 0.5)),
    Fault("a prefix", "format_change", in_a_column(is_string, each("id-{}".format, "0{}".format), _PART)),
    Fault("the first character lost", "format_change", in_a_column(is_string, each(lambda x: x[1:] or x), _ALL)),
    Fault("times a day late", "shift", in_a_column(is_time, each(lambda x: x + timedelta(days=1)), _ALL)),
    Fault(
        "another zone in a segment",
        "shift",
        in_a_column(is_timestamp, each(lambda x: x - timedelta(hours=7)), a_segment),
    ),
    Fault("values shifted in a segment", "shift", in_a_column(is_number, values.offset, a_segment)),
    Fault("labels exchanged", "shift", in_a_column(is_string, values.labels_exchanged, _ALL)),
    Fault("labels on the wrong rows", "misaligned", rows.reordered(is_string, rows.shuffled(1))),
    Fault("labels one row off", "misaligned", rows.reordered(is_string, rows.slipped)),
    Fault("a few decimal points lost", "outliers", in_a_column(is_floating, each(lambda x: x * 10**4), _FEW, 0)),
    Fault("a segment not refreshed", "stale", rows.segment_stale),
    Fault("Kelvin", "unit_change", in_a_column(is_floating, each(lambda x: x + 273.15), _ALL)),
    Fault("the sign changed in a segment", "unit_change", in_a_column(is_number, _NEGATED, a_segment)),
    Fault("another unit in the last rows", "unit_change", in_a_column(is_number, values.other_unit, the_last_rows)),
    Fault("decimals dropped", "format_change", in_a_column(is_floating, each(lambda x: float(int(x))), _ALL, 0.5)),
    Fault("quotes left on", "format_change", in_a_column(is_string, each('"{}"'.format, "b'{}'".format), _PART)),
    Fault("a column sorted alone", "misaligned", rows.reordered(is_number, rows.sorted_alone)),
    Fault("a default in a segment", "default_value", in_a_column(is_plain, values.placeholder, a_segment)),
)
# No limit or weight was set on these. One that is ever used for that moves to RARER.
UNTUNED = (
    Fault("a limit on rows", "rows_lost", rows.cut_off),
    Fault("large values filtered out", "rows_lost", rows.large_ones_lost),
    Fault("a segment thinned", "rows_lost", rows.segment_thinned),
    Fault("retries with a later time", "duplicates", rows.retried),
    Fault("copies with new ids", "duplicates", rows.renumbered),
    Fault("nulls in a segment", "nulls", in_a_column(is_plain, _NULL, a_segment)),
    Fault("a join that missed", "nulls", rows.join_missed),
    Fault("a floor", "default_value", in_a_column(is_number, at_rank(0.35, max), _ALL, 0.25)),
    Fault("a stuck reading", "default_value", in_a_column(is_number, values.stuck, the_last_rows, 0.2)),
    Fault(
        "a wrong encoding",
        "format_change",
        in_a_column(is_string, each(lambda x: x.replace("e", "Ã©").replace("A", "Ã„")), _ALL),
    ),
    Fault("other separators", "format_change", in_a_column(is_string, each(lambda x: x.replace(" ", "_")), _ALL)),
    Fault("the case changed in a segment", "format_change", in_a_column(is_string, values.other_case, a_segment)),
    Fault("a 12-hour clock", "shift", in_a_column(is_timestamp, each(values.without_afternoons), _ALL, 0.25)),
    Fault("a label given too often", "shift", in_a_column(is_string, values.relabelled, _ALL, 0.15)),
    Fault("half a column on the wrong rows", "misaligned", rows.reordered(is_number, rows.shuffled(0.5))),
    Fault("a few integers wrapped round", "outliers", in_a_column(is_integer, each(lambda x: x - 2**32), _FEW, 0)),
)
FAULTS = (*COMMON, *RARER, *UNTUNED)
