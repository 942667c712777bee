"""The commands that keep a project in order between jobs."""

from typing import Annotated

from typer import Option

from wap.cli.app import Call, command
from wap.cli.options import Tables
from wap.cli.output import Output, columns, listed, with_notes
from wap.core.printable import printable


@command
def watch(call: Call, tables: Tables = None) -> Output:
    """Find late data, repair by policy and send alerts, every few minutes; `status` sends none."""
    found = call.open().watch(*tables or ())
    lines = ((each.table, each.held, each.late, each.repaired, each.sent) for each in found)
    failures = [printable(f"{each.table}: {failure}") for each in found for failure in each.failures]
    text = with_notes(columns(("TABLE", "HELD", "LATE", "REPAIRED", "SENT"), lines), failures)
    return listed(found, lambda: text, 3 if any(each.outage for each in found) else 2 if failures else 0)


@command
def gc(
    call: Call,
    tables: Tables = None,
    retention: Annotated[str | None, Option(metavar="SPAN", help="Such as 7d. Overrides the settings.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would go, and remove nothing.")] = False,
) -> Output:
    """Remove old batches from staging to free space; `discard` only closes a held batch's incidents."""
    found = call.open().gc(*tables or (), retention=retention, dry_run=dry_run)

    def text() -> str:
        if not found.removed:
            return "Nothing is past its retention."
        lines = ((each.table, each.batch or "(left over)", f"{each.bytes:,}") for each in found.removed)
        total = f"{'Would remove' if dry_run else 'Removed'} {sum(each.bytes for each in found.removed):,} bytes."
        return f"{columns(('TABLE', 'BATCH', 'BYTES'), lines)}\n\n{total}"

    return Output(found.to_json, text)
