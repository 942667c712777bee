"""The command that clears the staging folder."""

from dataclasses import asdict
from typing import Annotated

import typer

from wap.cli.app import Call, Output, command
from wap.cli.look import columns


@command
def gc(
    call: Call,
    tables: Annotated[list[str] | None, typer.Argument(metavar="[TABLE...]", help="By default, every table.")] = None,
    retention: Annotated[str | None, typer.Option(metavar="SPAN", help="Such as 7d. Overrides the settings.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go, and remove nothing.")] = False,
) -> Output:
    """Remove the batches that retention allows, and what interrupted calls have left."""
    found = call.open().gc(*tables or (), retention=retention, dry_run=dry_run)

    def text() -> str:
        if not found.removed:
            return "Nothing is past its retention."
        lines = ((each.table, each.batch or "(left over)", f"{each.bytes:,}") for each in found.removed)
        total = f"{'Would remove' if dry_run else 'Removed'} {sum(each.bytes for each in found.removed):,} bytes."
        return f"{columns(('TABLE', 'BATCH', 'BYTES'), lines)}\n\n{total}"

    return Output(lambda: asdict(found), text)
