"""Verifies all of a table's files, and opens an incident for each partition that has a damaged one."""

from wap.gate.context import TableContext
from wap.gate.recheck import audit_in_place
from wap.gate.state.sync import sync_ledger
from wap.gate.state.verify import known_damage, verify_files


def watch_files(ctx: TableContext) -> None:
    """Opens one incident for each damaged partition, whichever call found it. A closed one is not opened again."""
    ledger, state = ctx.ledger, sync_ledger(ctx)
    if (table := state.snapshot) is None:
        return
    verify_files(ctx, state)
    if table.is_latest():
        ledger.files.keep_only(file.path for files in table.files.values() for file in files)
    if not ledger.files.any_damaged():
        return
    held_at, published = ledger.incidents.last_held(), ledger.versions.of(None, table.id)
    unreported = [
        key
        for key, damage in known_damage(ctx.ledger, table, published).items()
        if key not in held_at or any(each.state.damaged_at and each.state.damaged_at > held_at[key] for each in damage)
    ]
    audit_in_place(ctx, table, unreported, {}, complete=False)
