"""A real table as a stream of large windows, some of them damaged, and a suite that its undamaged days pass."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.core.sql.types import delta_schema, is_time
from wap.features.drill.faults import COMMON, Fault
from wap.features.drill.target import Target

BURST = 3  # windows in a row with one fault
_FEW_VALUES = 30


@dataclass(frozen=True)
class Window:
    rows: pa.Table
    peak: float  # the rows of the stream's large windows: the 95th percentile of those that are judged, undamaged
    fault: str | None = None
    warned: bool = False  # the window before it had the same fault


def days_of(real: pa.Table) -> list[pa.Table]:
    """By its first date or time. Each day gets the columns `day` and `id`."""
    real = real.rename_columns(
        [f"real_{name}" if name.lower() in ("day", "id") else name for name in real.column_names]
    )
    real = real.cast(delta_schema(real.schema))
    if (time := next((field.name for field in real.schema if is_time(field.type)), None)) is None:
        raise SystemExit("The table has no date or timestamp to cut it into days by.")
    dates, days = real[time].cast(pa.date32()), []
    for day in sorted(pc.unique(dates).drop_null().to_pylist()):
        rows = real.filter(pc.equal(dates, day))
        days.append(rows.add_column(0, "id", [np.arange(len(rows))]).add_column(0, "day", pa.repeat(day, len(rows))))
    return days


def suite_for(days: list[pa.Table]) -> list[dict]:
    """For each column its nulls, and its range and mean, or its values or lengths. All share the one scan."""
    whole, suite = pa.concat_tables(days), []

    def expect(what: str, column: str, **kwargs) -> None:
        suite.append({"type": f"expect_column_{what}", "kwargs": {"column": column, **kwargs}})

    def between(what: str, column: str, values, margin: float = 0) -> None:
        low, high = (end.as_py() for end in pc.min_max(values).values())
        expect(
            f"{what}_to_be_between",
            column,
            min_value=low - margin * (high - low + 1),
            max_value=high + margin * (high - low + 1),
        )

    for field in list(whole.schema)[2:]:
        name, values = field.name, whole[field.name]
        if (nulls := max(day[name].null_count / len(day) for day in days)) == 1:
            continue
        expect("values_to_not_be_null", name, mostly=1 - nulls if nulls == 0 else max(0.99 - nulls, 0))
        if kinds.is_integer(field.type) or kinds.is_floating(field.type):
            between("values", name, values)
            between("mean", name, [pc.mean(day[name]).as_py() for day in days], 0.01)
        elif kinds.is_string(field.type) and len(seen := pc.unique(values).drop_null()) <= _FEW_VALUES:
            expect("values_to_be_in_set", name, value_set=seen.to_pylist())
        elif kinds.is_string(field.type):
            between("value_lengths", name, pc.utf8_length(values))
    return suite


def windows_of(days: list[pa.Table], rows: int, clean: int, judged: int, seed: int) -> Iterator[Window]:
    """Consecutive days, scaled alike so that a usual one has `rows`. The first `clean` have no fault."""
    if len(days) < clean + judged + 2:
        raise SystemExit(f"The table has {len(days)} days, and {clean + judged + 2} are needed. Give fewer --windows.")
    random = np.random.default_rng(seed)
    first = random.integers(1, len(days) - clean - judged)  # the table's own first and last may be partial
    copies = max(round(rows / np.median([len(day) for day in days[first : first + clean]])), 1)
    faults = iter([COMMON[place] for _ in range(judged) for place in random.permutation(len(COMMON))])
    peak = copies * np.percentile([len(day) for day in days[first + clean :][:judged]], 95)
    position = first
    for length in [*[0] * clean, *_episodes(judged, random)]:
        some, salt = range(position, position + max(length, 1)), random.integers(2**32)
        damaged, fault = [] if length else [days[position]], None
        while not damaged or None in damaged:
            fault = next(faults)
            damaged = [_damaged(days[place], days[place - 1], fault, salt) for place in some]
        for place, each in enumerate(damaged):
            yield Window(_scaled(each, copies, random), peak, fault and fault.name, place > 0)
        position = some.stop


def _episodes(windows: int, random: np.random.Generator) -> list[int]:
    """The length of each fault, or 0 for a clean window. A sixth are lone faults, and a fifth are in bursts."""
    lengths = [1] * (windows // 6) + [BURST] * (windows // (5 * BURST))
    runs = [[0, length] for length in lengths] + [[0]] * (windows - sum(lengths) - len(lengths))
    return [length for place in random.permutation(len(runs)) for length in runs[place]]


def _damaged(rows: pa.Table, before: pa.Table, fault: Fault, salt: int) -> pa.Table | None:
    return next((each.rows for each in fault.ways(Target(rows, before, ["day"], np.random.default_rng(salt)))), None)


def _scaled(rows: pa.Table, copies: int, random: np.random.Generator) -> pa.Table:
    """Each row so many times, under ids of its own, in a random order."""
    places, copy = np.divmod(random.permutation(len(rows) * copies), copies)
    drawn = rows.take(places)
    return drawn.set_column(1, "id", pc.add(pc.multiply(drawn["id"], copies), copy))
