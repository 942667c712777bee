"""Ways to choose the columns and rows that a fault strikes."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from faults import Damage, NotApplicable, number, text
from numpy.random import Generator

NOT_A_QUANTITY = re.compile(r"(^|_)(u?id|fips|flight|hour|minute|lat|latitude|long|longitude)$|(dep|arr)_time$")


def require(condition: object) -> None:
    if not condition:
        raise NotApplicable


def one_of(options: list, rng: Generator):
    require(options)
    return options[rng.integers(len(options))]


def fields(rows: pd.DataFrame) -> list[str]:
    return list(rows.columns.drop("day"))


def measure(column: pd.Series) -> bool:
    """A quantity that varies, as against an identifier, a clock reading or a coordinate."""
    return number(column) and column.nunique() > 5 and not NOT_A_QUANTITY.search(str(column.name))


def category(column: pd.Series) -> bool:
    return text(column) and 2 <= column.nunique() <= min(40, len(column) / 2)


def instant(column: pd.Series) -> bool:
    return pa.types.is_timestamp(column.dtype.pyarrow_dtype)


def flags(condition: pd.Series) -> np.ndarray:
    return condition.fillna(False).to_numpy(dtype=bool)


def progress(rows: pd.DataFrame) -> np.ndarray:
    """Each row's place in the order of arrival, from 0 to 1: by the table's clock, or else by position."""
    clocks = [c for c in fields(rows) if (instant(rows[c]) or c == "hour") and rows[c].nunique() > 5]
    if not clocks:
        return np.arange(len(rows)) / len(rows)
    return (rows[clocks[0]].rank(method="min", na_option="bottom").to_numpy(dtype=float) - 1) / len(rows)


def some_values(column: pd.Series, rng: Generator, share: float) -> np.ndarray:
    """The rows of randomly chosen values of a column, which together come to `share` of all or just over."""
    sizes = column.value_counts().sort_index().sample(frac=1, random_state=rng)
    return flags(column.isin(sizes.index[flags(sizes.cumsum() - sizes < share * len(column))]))


def as_today(old: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Earlier rows, filed under this day."""
    moved = old.copy()
    moved["day"] = rows["day"].array.take(np.zeros(len(old), dtype=int))
    return moved


def without(rows: pd.DataFrame, gone: np.ndarray, least: float = 0.15) -> pd.DataFrame:
    require(gone.sum() >= 3 and least <= gone.mean() <= 0.9)
    return rows[~gone]


def rewritten(rows: pd.DataFrame, changes: dict, hit: np.ndarray | bool = True, least: float = 0.15) -> Damage:
    """Puts new values in the rows hit, keeping each type, and blames the columns in which `least` of all changed."""
    after, blamed = rows.copy(), []
    for name, values in changes.items():
        old = rows[name]
        new = pd.Series(values, index=rows.index).astype(old.dtype)
        after[name] = old.mask(np.broadcast_to(hit, len(rows)).copy(), new)
        changed = flags(after[name] != old) | flags(after[name].isna() != old.isna())
        if changed.sum() >= max(2, least * len(rows)):
            blamed.append(name)
    require(blamed)
    return after, tuple(blamed)
