"""Verifies all of a table's files, and opens an incident for each partition that has a damaged one."""

from wap.gate.context import Workspace
from wap.gate.recheck import judged_again
from wap.gate.state.sync import catch_up
from wap.gate.state.verify import known_damage, verified


def watch_files(workspace: Workspace) -> None:
    """Damage gets one incident, whichever call found it. One that a person has closed is not opened again."""
    ledger, standing = workspace.ledger, catch_up(workspace)
    if (table := standing.snapshot) is None:
        return
    verified(workspace, standing)
    if table.is_latest():
        ledger.files.keep_only(file.path for files in table.files.values() for file in files)
    if not ledger.files.any_damaged():
        return
    held_at, published = ledger.incidents.last_held(), ledger.editions.of(None, table.id)
    unreported = [
        key
        for key, damage in known_damage(workspace, table, published).items()
        if key not in held_at or any(each.state.damaged_at and each.state.damaged_at > held_at[key] for each in damage)
    ]
    judged_again(workspace, table, unreported, {}, complete=False)
