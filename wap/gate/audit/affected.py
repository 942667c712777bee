"""Finds what a batch does beyond its own partitions, under `replace_by` and `key_scope`."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from wap.adapters.tables.format import Snapshot
from wap.core.checks.fit import key_elsewhere, replaced_since
from wap.core.contract.model import Contract
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Contents, Mode
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.report import CheckResult, Kind
from wap.gate.audit.key_scope import SharedKeys, looks_across, shared_keys
from wap.gate.audit.merge.links import linked_by_changes
from wap.gate.audit.replacing import Scopes, neighbours, scope_columns, scope_of
from wap.gate.context import TableContext
from wap.gate.state.compare import changed_since
from wap.gate.state.remembered import Remembered
from wap.gate.state.sync import TableState, with_partitions


@dataclass
class AffectedPartitions:
    """The partitions that a batch changes or depends on, and which of them must be published together."""

    state: TableState  # of all the partitions below
    vacated: set[PartitionKey] = field(default_factory=set)  # not the batch's own; it only takes rows out of them
    bundles: dict[PartitionKey, str] = field(default_factory=dict)
    objections: dict[PartitionKey, list[CheckResult]] = field(default_factory=lambda: defaultdict(list))
    final: set[PartitionKey] = field(default_factory=set)  # a merge yields to the keys that these have


def affected_by(
    ctx: TableContext,
    batch: Batch,
    contents: Contents,
    state: TableState,
    published: Collection[PartitionKey],
    earlier: Audit | None,
) -> AffectedPartitions:
    """Finds the other partitions that a batch empties or shares keys with, and bundles those that go together.

    `published` are the batch's partitions that are in the table already, and `earlier` is its last audit.
    """
    contract, table, own = ctx.contract, state.snapshot, contents.keys
    columns = scope_columns(contract, batch) if batch.mode is Mode.REPLACE or contract.replace_by is not None else None
    others = neighbours(ctx, table, own, columns) if columns is not None else []
    moving, shared = batch.mode is Mode.MERGE and contract.key_scope == "table", []
    pending = [key for key in own if key not in published and not state.history(key).superseding(batch)]
    lost: list[PartitionKey] = []
    if contract.changes and batch.mode is Mode.MERGE and looks_across(contract, batch.mode):
        moving, remembered = True, Remembered(ctx, table)
        shared = linked_by_changes(ctx, contract.changes, contents.staged, pending, remembered)
        lost = list(remembered.lost)
    elif looks_across(contract, batch.mode):
        shared = shared_keys(ctx, contents.staged, pending, table, moving=moving)
    # What has waited together stays together, so that publishing the held partition leaves none behind.
    links = _bundles_of(earlier, pending) if moving or (columns is not None and not batch.mode.adds) else []
    links += [[*pending, *lost]] if lost and pending else []  # so that one override lets all of them go on
    beside = {*others, *(each.other for each in shared if each.other), *(key for link in links for key in link)}
    affected = AffectedPartitions(state := with_partitions(ctx.ledger, state, beside - set(own)))
    if columns is not None and not batch.mode.adds:
        scopes = Scopes(ctx, batch, state, columns, {key: contents.rows(key) for key in own}, others, published)
        links += scopes.bundles()
        for key, result in scopes.objections():
            affected.objections[key].append(result)
    elif columns is not None:
        newer = {scope_of(key, columns): e for key in (*others, *own) if (e := state.history(key).superseding(batch))}
        for key in (key for key in pending if scope_of(key, columns) in newer):
            scope = scope_of(key, columns)
            affected.objections[key].append(replaced_since(newer[scope].batch, scope))
    replaced = set() if batch.mode.adds else {*pending, *(key for link in links for key in link)}
    for each in shared:
        if each.other and moving and _is_final(state, each.other, batch):
            affected.final.add(each.other)
            links.append([each.key])
        elif each.other and (moving or each.other in replaced):
            links.append([each.key, each.other])
        is_linked = each.other and (moving or each.other in replaced)
        # A change feed may move a row only where the contract says so. A delete that names no partition moves none.
        is_unsaid = (
            moving and not contract.key_scope and not (each.key.has_null or (each.other and each.other.has_null))
        )
        if (is_unsaid or not is_linked) and not any(r.kind is Kind.KEY_SCOPE for r in affected.objections[each.key]):
            affected.objections[each.key].append(_objection(contract, each))
    if moving:
        links = [[key for key in link if not _is_final(state, key, batch)] for link in links]
    affected.bundles = _joined(links)
    affected.vacated = affected.bundles.keys() - set(own)
    return affected


def is_unaffected(
    ctx: TableContext, batch: Batch, audit: Audit, keys: Collection[PartitionKey], table: Snapshot | None
) -> bool:
    """Tells whether the rows that the audit looked at, beyond these partitions, are still the table's."""
    if table is None or not table.schema or (table.id, table.version) == (audit.table_id, audit.base_version):
        return True
    since = audit.base_version if table.id == audit.table_id else None
    if looks_across(ctx.contract, batch.mode):
        commits = None if since is None else table.changes_since(since)
        if ctx.contract.changes and (commits is None or table.publications_since(since)):
            return False  # a delete may have been remembered, though no row changed
        return table.is_empty if commits is None else not commits.changes_rows()
    if (columns := scope_columns(ctx.contract, batch)) is None or batch.mode.adds:
        return True
    watched = [*keys, *neighbours(ctx, table, keys, columns)]
    return table.is_empty if since is None else not changed_since(ctx.engine, table, since, watched)


def _is_final(state: TableState, key: PartitionKey, batch: Batch) -> bool:
    """Tells whether a merge can no longer change a partition, as it has done so or was replaced there."""
    history = state.history(key)
    return bool(history.superseding(batch) or history.holding(batch))


def _objection(contract: Contract, shared: SharedKeys) -> CheckResult:
    example = None if contract.sensitive else shared.example  # a sensitive value may have come in a key's column
    return key_elsewhere(contract.key, example, shared.count, shared.other, stated=contract.key_scope is not None)


def _bundles_of(audit: Audit | None, pending: Collection[PartitionKey]) -> list[list[PartitionKey]]:
    """Returns the audit's bundles that are held, and of which nothing is published."""
    found = defaultdict(list)
    for partition in audit.partitions.values() if audit else ():
        found[partition.bundle].append(partition)
    return [
        [each.key for each in members]
        for name, members in found.items()
        if name and any(each.held for each in members) and all(each.vacated or each.key in pending for each in members)
    ]


def _joined(links: Iterable[Collection[PartitionKey]]) -> dict[PartitionKey, str]:
    """Merges the links that share a partition into bundles, each named after its first partition."""
    bundles: dict[PartitionKey, set[PartitionKey]] = {}
    for link in filter(None, links):
        largest, *rest = sorted((bundles.get(key) or {key} for key in link), key=len, reverse=True)
        added = set(link).union(*(each for each in rest if each is not largest))
        largest |= added
        bundles |= dict.fromkeys(added, largest)
    names = {id(bundle): bundle for bundle in bundles.values()}
    return {key: name for bundle in names.values() for name in [in_order(bundle)[0].to_json()] for key in bundle}
