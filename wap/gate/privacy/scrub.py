"""Takes the values of newly sensitive columns out of what earlier calls have stored."""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache

import pyarrow as pa

from wap.adapters.storage import store
from wap.adapters.tables.delta.carried import CARRIED
from wap.adapters.tables.delta.demands import past_linking
from wap.adapters.tables.delta.restating import drop_bounds, drop_staged_bounds
from wap.core.checks.scope import Scope, hidden_columns
from wap.core.errors import WapError
from wap.core.model.batch import CANDIDATES
from wap.core.scrubber import Scrubber
from wap.gate.context import ATTEMPTS, Workspace
from wap.gate.privacy.secrets import secrets_of

log = logging.getLogger(__name__)


def scrub(workspace: Workspace) -> None:
    """Costs one query unless `sensitive` has changed. A scrub that is interrupted is done again by the next call."""
    if not workspace.has_ledger:
        return
    paths, covered = sorted(workspace.contract.sensitive), workspace.ledger.scrubbing.covered()
    if set(paths) - set(covered):
        log.info("Taking the values of sensitive columns out of the records of %s", workspace.table)
        workspace.ledger.scrubbing.scrub(_scrubber(workspace))
        _clear_states(workspace)
        _clear_statistics(workspace)
    if paths != covered:
        workspace.ledger.scrubbing.record(paths)


def scrub_in_passing(workspaces: Callable[[], Iterable[Workspace]]) -> None:
    """Scrubs after a call whose own work is done, and stands whatever happens here."""
    try:
        for workspace in workspaces():
            scrub(workspace)
    except (WapError, OSError) as error:
        log.warning("Old records may still have sensitive values, and the next call tries again. %s", error)


def _scrubber(workspace: Workspace) -> Scrubber:
    contract, secrets = workspace.terms.contract, secrets_of(workspace)
    batches = {batch.id: batch for batch in workspace.ledger.batches.recent(None)}
    published = workspace.known_schema()  # for a shadow audit, which has no batch

    @cache
    def scope_of(batch: str) -> Scope:
        schema: pa.Schema = batches[batch].schema if batch in batches else published
        hidden = hidden_columns(contract, schema)
        return Scope(schema, contract.partition_by, datetime.now(UTC), lambda _: None, hidden, secrets=secrets)

    return Scrubber(contract, workspace.terms.fingerprint, scope_of)


def _clear_states(workspace: Workspace) -> None:
    """Removes the sums and extremes that earlier audits left for the next append, which then measures afresh."""
    for batch in workspace.ledger.batches.recent(None):
        folder = workspace.folder(batch) / CANDIDATES
        for audit in list(store(folder).names(folder)) if batch.mode.adds and not batch.expired else ():
            store(folder).remove(folder / audit / CARRIED)


def _clear_statistics(workspace: Workspace) -> None:
    drop_staged_bounds(workspace.layout.staging(workspace.table))
    for _ in range(ATTEMPTS):
        table = workspace.snapshot()
        if table is None or past_linking(table, table.partition_by):
            return
        if drop_bounds(table, hidden_columns(workspace.contract, table.schema)):
            return
    raise workspace.overrun()
