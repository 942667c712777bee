"""Audits a table that something else writes. It holds nothing, signals nothing and leaves the table alone."""

import logging
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from wap.core.model.audit import Audit
from wap.core.model.report import Report
from wap.gate.audit.history import history_of, still_excluded
from wap.gate.audit.in_place import in_place, table_rows
from wap.gate.audit.judge import AuditContext, judge
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger
from wap.gate.validate import validate

log = logging.getLogger(__name__)


def shadow(ctx: TableContext, parameters: Mapping[str, Any], *, again: bool) -> Report:
    """Audits the partitions written since the last call and, with `again`, those that failed."""
    validate(ctx, parameters, on_engine=True)
    state, ledger = sync_ledger(ctx), ctx.ledger
    rows, seen = table_rows(ctx, state.snapshot), ledger.history.shadow_results()
    files = {key: rows.fingerprint(key) for key in rows.files if key not in state.signals}
    rows = rows.only(k for k in files if k not in seen or seen[k].files != files[k] or (again and seen[k].failed))
    if not rows.files:
        return Report(ctx.name, None, (), trial=True)
    log.info("Auditing %d partitions in place", len(rows.files), extra={"table": ctx.name})
    # What was there before wap first looked is the history to start from, as in an adoption.
    given = rows.files.keys() if ledger.history.is_empty() else ()
    history, name = partial(history_of, ctx), f"shadow-{rows.snapshot.version}"
    audit_ctx = AuditContext(
        uuid.uuid4().hex, datetime.now(UTC), parameters, None, history, given, ledger.mutes.in_force()
    )
    with in_place(ctx, rows) as subject:
        judged = judge(ctx, subject, audit_ctx)
    partitions, profiles = judged.partitions, judged.profiles
    fingerprint, engine = ctx.resolved.fingerprint, ctx.engine.name
    audit = Audit(audit_ctx.id, ctx.name, name, fingerprint, engine, audit_ctx.now, parameters, partitions)
    failed = {key for key, partition in partitions.items() if partition.held and key not in given}
    kept_out = {key for key in still_excluded(ctx.ledger, profiles) if key not in seen or not seen[key].failed}
    ledger.audits.add_shadow(audit, profiles, files, failed | kept_out)
    return Report(ctx.name, None, tuple(partitions.values()), trial=True)
