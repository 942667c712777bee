"""The command that tests a contract with faults."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import Parameters, TableName, parameter_values
from wap.cli.output import Output, columns
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.features.drill.report import Drill

_LISTED = 10  # exercises that went wrong


@command
def drill(
    call: Call,
    table: TableName,
    trials: Annotated[int, typer.Option(metavar="N", help="Of each fault.")] = 4,
    seed: Annotated[int, typer.Option(metavar="N", help="Another gives other faults.")] = 0,
    parameter: Parameters = None,
) -> Output:
    """Put faults into a copy of published partitions, and show what is caught and repaired. Nothing is stored."""
    found = call.open().table(table).drill(trials=trials, seed=seed, parameters=parameter_values(parameter))
    return Output(found.to_json, lambda: _lines(found))


def _lines(found: "Drill") -> Iterator[str]:
    from wap.core.model.words import counted

    faults, partitions = counted(len(found.exercises), "fault"), counted(len(found.partitions), "partition")
    yield f"{found.table}: {faults} in copies of {partitions}"
    if found.held_anyway:
        left_out = counted(len(found.held_anyway), "partition")
        yield f"Left out: {left_out} that the contract would hold as published. See why:  wap backtest {found.table}"
    if not found.exercises:
        return
    counts = {**found.by_fault, "all": found.total}
    yield ""
    yield columns(("FAULT", *map(str.upper, found.total)), ((name, *each.values()) for name, each in counts.items()))
    notes = [f"WRONG {e.key}: {e.fault.name}; it would {e.recipe}" for e in found.exercises if e.wrong]
    for missed in (each for each in found.exercises if not each.cause):
        notes.append(
            f"MISSED {missed.key}: {missed.fault.name}{' in ' * bool(missed.columns)}{', '.join(missed.columns)}"
        )
    yield from map(printable, ["", *notes[:_LISTED]] if notes else ())
    if notes[_LISTED:]:
        yield f"and {len(notes) - _LISTED:,} more; --json has them all"
