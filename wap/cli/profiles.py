"""The commands that show profiles."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from wap.cli.app import Call, command
from wap.cli.options import Partitions, TableName, partition_values
from wap.cli.output import Output, columns
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.reporting.profile_view import ColumnChange, Difference, ProfileView

OfBatch = Annotated[str | None, Option("--batch", metavar="BATCH", help="Take it from this batch, such as a held one.")]
_TABULATED = ("form", "nulls", "distinct", "min", "p10", "p50", "p90", "max")
_TEXT_SHARES = ("padded", "blank", "capitals", "small", "digits", "foreign")
_SHARES = ("commonest", "zeros", "negatives", "unbounded", "true", *_TEXT_SHARES)
_SHARE_MOVED, _VALUE_MOVED = 0.03, 0.1  # points, and of the value; smaller changes are left to --json
_RELATIONS_SHOWN = 8


@command
def profile(call: Call, table: TableName, partition: Partitions = None, batch: OfBatch = None) -> Output:
    """Show one partition's statistics, by default the latest's; `diff` compares two."""
    found = call.table(table).profile(partition=partition_values(partition), batch=batch)
    return Output(found.to_json, lambda: _profile_lines(found))


@command
def diff(call: Call, table: TableName, partition: Partitions = None, batch: OfBatch = None) -> Output:
    """Compare a partition's statistics with another's, or with those before it; `profile` shows one."""
    found = call.table(table).diff(partition=partition_values(partition), batch=batch)
    return Output(found.to_json, lambda: _diff_lines(found))


def _profile_lines(found: "ProfileView") -> Iterator[str]:
    yield f"{found.table}, {_heading(found)}\n"
    rows = (
        [
            name,
            *(_formatted(stat, stats.get(stat)) for stat in _TABULATED),
            ", ".join(f"{s} {_formatted(s, stats[s])}" for s in ("length", *_SHARES) if stats.get(s)),
        ]
        for name, stats in found.columns.items()
    )
    yield columns(["COLUMN", *map(str.upper, _TABULATED), "ALSO"], rows)
    relations = sorted(found.strong_relations.items(), key=lambda item: -abs(item[1]))
    yield from [""] * bool(relations)
    yield from (printable(f"{metric.words} is {value:.2f}") for metric, value in relations[:_RELATIONS_SHOWN])
    if rest := relations[_RELATIONS_SHOWN:]:
        yield f"and {len(rest):,} more; --json has them all"
    if apart := found.isolation:
        earlier = f"{apart.rank:.0%} of {apart.history} earlier partitions"
        yield f"\nAn isolation forest scores it {apart.score}, which is more unusual than {earlier}."


def _diff_lines(found: "Difference") -> Iterator[str]:
    yield f"{found.after.table}\n  before: {_heading(found.before)}\n  after:  {_heading(found.after)}\n"
    rows = [
        [
            c.name,
            *(_formatted(name, c.distances.get(name)) for name in ("psi", "jensen_shannon", "wasserstein")),
            _changes(c),
        ]
        for c in found.columns
    ]
    yield columns(("COLUMN", "PSI", "JS", "WASSERSTEIN", "CHANGES"), rows) if rows else "No column differs."
    moved = sorted(found.relations.items(), key=lambda item: -abs(item[1][0] - item[1][1]))[:_RELATIONS_SHOWN]
    yield from [""] * bool(moved)
    yield from (printable(f"{metric.words} went from {old:.2f} to {new:.2f}") for metric, (old, new) in moved)


def _heading(found: "ProfileView") -> str:
    from wap.core.model.words import counted

    profile = found.profile
    repeats = f", {profile.repeats:.1%} repeated" if profile.repeats else ""
    sampled = f", {profile.sampled:,} sampled" if 0 < profile.sampled < profile.rows else ""
    return printable(f"{found.key}, batch {found.batch}: {counted(profile.rows, 'row')}{repeats}{sampled}")


def _changes(change: "ColumnChange") -> str:
    if forms := change.stats.get("form"):
        return "new" if forms[0] is None else "gone" if forms[1] is None else f"{forms[0]} -> {forms[1]}"
    shown = (stat for stat in ("nulls", "distinct", "min", "p50", "max", "length", *_SHARES) if stat in change.stats)
    moved = (stat for stat in shown if _has_moved(stat, *change.stats[stat]))
    return ", ".join(f"{stat} {' -> '.join(_formatted(stat, value) for value in change.stats[stat])}" for stat in moved)


def _has_moved(stat: str, before: Any, after: Any) -> bool:
    if not (isinstance(before, int | float) and isinstance(after, int | float) and before and after):
        return True
    return abs(after - before) > (_SHARE_MOVED if stat in ("nulls", *_SHARES) else _VALUE_MOVED * abs(before))


def _formatted(stat: str, value: Any) -> str:
    from wap.core.model.words import figure

    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if value is None or isinstance(value, str):
        return value or "-"
    return f"{value:.1%}" if stat in ("nulls", *_SHARES) else figure(value)
