"""The commands of a table that has a time budget."""

from typing import TYPE_CHECKING, Annotated

import typer

from wap.cli.app import Call, command
from wap.cli.options import TableName
from wap.cli.output import Output, columns

if TYPE_CHECKING:
    from wap.features.budget.spending import BudgetRun


@command
def settle(call: Call, table: TableName) -> Output:
    """Run the checks that the budget left out. A partition that fails one loses its signal, and gets an incident."""
    report = call.open().table(table).settle()
    after = f"\n\nWhat failed has lost its signal. See: wap incidents {table}" if report.held else ""
    text = f"{report}{after}" if report.partitions else f"{table} has no checks left to run."
    return Output(report.to_json, lambda: text, int(bool(report.held)))


@command
def budget(
    call: Call,
    table: TableName,
    batch: Annotated[str | None, typer.Argument(metavar="[BATCH]", help="By default, the last ones.")] = None,
    last: Annotated[int, typer.Option(metavar="N", help="How many batches.")] = 20,
) -> Output:
    """Show what the budget chose for each batch, and replay each choice from its record."""
    found = call.open().table(table).budget(batch, last=last)
    heads = ("BATCH", "RISK", "CHIEF SIGN", "BUDGET", "TOOK", "RAN", "LEFT OUT", "REPLAY")
    none = f"No audit of {batch or table} has had a budget. Set one in the contract, such as budget: 2s"
    return Output(
        lambda: [each.to_json() for each in found], lambda: columns(heads, map(_line, found)) if found else none
    )


def _line(spending: "BudgetRun") -> tuple[object, ...]:
    choice, signs = spending.choice, spending.situation.signs._asdict()
    chief = max(signs, key=signs.__getitem__)
    return (
        *(spending.batch, f"{choice.risk:.0%}", f"{chief} {signs[chief]:.2f}"),
        *(f"{seconds:.3g} s" for seconds in (spending.situation.seconds, spending.seconds)),
        *(len(choice.chosen), len(spending.left_out), "same" if spending.replays else "differs"),
    )
