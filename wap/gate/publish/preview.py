"""Works out what an override, a discard or a rollback would change, and carries out just that."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from wap.core.errors import UsageError
from wap.core.model.batch import Batch, Mode
from wap.core.model.incident import DISCARDED
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.preview import Action, Effect, Preview, Readable
from wap.core.model.publication import Decision, Publication
from wap.core.model.rollback_plan import RollbackPlan, plan_rollback
from wap.core.privacy.masking import masked
from wap.core.sql.evolution import rewrites
from wap.core.sql.nesting import dotted
from wap.gate.arguments import require_named
from wap.gate.audit.audit import audit, is_current, last_parameters
from wap.gate.audit.group import group_of
from wap.gate.context import TableContext
from wap.gate.publish.commit import sync_and_finish
from wap.gate.publish.downstream import Coming, coming_versions, consumers_of, downstream_effects
from wap.gate.publish.publish import Request, foresee, publish_together
from wap.gate.publish.restore import require_retained
from wap.gate.publish.rollback import named_partitions, rollback
from wap.gate.publish.undoable import require_known_past, with_bundles
from wap.gate.state.candidates import published_schema
from wap.gate.state.staleness import Staleness
from wap.gate.state.sync import TableState, sync_ledger
from wap.gate.state.withdrawing import stale_partitions
from wap.gate.validate import validate


@dataclass(frozen=True)
class PreparedDecision:
    preview: Preview
    act: Callable[[Decision], object]

    def carry_out(self, decision: Decision) -> None:
        """Makes the change. A publication is refused if it would touch a partition that is not as previewed."""
        require_named(decision.by, decision.reason, "A decision")
        self.act(replace(decision, shown={(each.table, each.key): each.latest for each in self.preview.effects}))


def prepare_override(ctx: TableContext, batch: Batch, key: PartitionKey) -> PreparedDecision:
    """Prepares to publish a held partition, with its bundle and its group. It audits again if the audit is outdated."""
    _require_held(ctx, batch, key)
    for again in (False, True):
        requests = [_request(own, member, key, again=again) for own, member in group_of(ctx, batch) or [(ctx, batch)]]
        if (foreseen := foresee(requests)) is not None:
            break
    else:
        raise ctx.too_many_races()
    effects = [effect for each in foreseen for effect in _publication_effects(*each)]
    if not any((each.table, each.key) == (ctx.name, key) for each in effects):
        raise UsageError(
            f"{key} of batch {batch.id} cannot be published: it, or a partition that goes with it, has been replaced "
            "or discarded since. Discard it, or send the rows again."
        )
    closing = [id_ for request, _, each in foreseen for id_ in _answered(request, each)]
    coming = {each.table: coming_versions(each.mode, each.batch, each.changes) for *_, each in foreseen}

    def act(decision: Decision) -> None:
        reports = publish_together(requests, decision)
        published = {(report.table, each.key) for report in reports for each in report.partitions if each.published}
        _require_done([each for each in effects if (each.table, each.key) not in published])

    return PreparedDecision(preview_of(ctx, Action.OVERRIDE, effects, closing, coming), act)


def prepare_discard(ctx: TableContext, batch: Batch, key: PartitionKey) -> PreparedDecision:
    """Prepares to give up a held partition, with those that are published only together with it."""
    _require_held(ctx, batch, key)
    judged = ctx.ledger.audits.latest(batch.id)
    keys = {key, *(judged.bundled_with([key]) if judged else ())}
    state = sync_ledger(ctx, keys)
    held = [each for each in ctx.ledger.incidents.held() if each.batch == batch.id and each.key in keys]
    effects = [unchanged(ctx, state, each) for each in in_order(keys)]
    kept = "These rows were published before they failed, so readers keep them. To take them out, then roll back."
    effects = [replace(e, note=kept) if e.before and e.before.batch == batch.id else e for e in effects]
    return PreparedDecision(
        preview_of(ctx, Action.DISCARD, effects, [each.id for each in held], {}),
        lambda decision: ctx.ledger.batches.discard(batch.id, held, decision.by + DISCARDED + decision.reason),
    )


def prepare_rollback(ctx: TableContext, batch: Batch, key: PartitionKey | None) -> PreparedDecision:
    """Prepares to undo a batch in one partition or, with no key, wherever it is still the last publication."""
    partition = dict(key.parts) if key else None
    named = named_partitions(ctx, partition, batch.id)
    state = sync_and_finish(ctx, named)
    undo = partial(plan_rollback, batch=batch.id, stale=stale_partitions(ctx.ledger))
    state, undone = with_bundles(ctx.ledger, state, named, undo)
    if not (plans := {each: plan for each in in_order(undone) if (plan := undo(state.history(each)))}):
        where = f" in {key}" if key and key.parts else ""
        raise UsageError(f"Batch {batch.id} has nothing left to roll back{where}: it was undone or replaced since.")
    require_known_past(ctx.ledger, state, plans)
    require_retained(ctx.ledger, [each.restored for each in plans.values() if each.restored])
    staleness = Staleness(ctx)
    effects = [_rollback_effect(ctx, each, state.history(each), plan, staleness) for each, plan in plans.items()]
    changes = {each: plan.change(plan.restored.change.rows if plan.restored else 0) for each, plan in plans.items()}

    def act(decision: Decision) -> None:
        rollback(ctx, partition, batch.id, decision)
        after = sync_ledger(ctx, plans)
        _require_done([each for each in effects if not after.history(each.key).rollback])

    coming = {ctx.name: coming_versions(Mode.ROLLBACK, "", changes)}
    return PreparedDecision(preview_of(ctx, Action.ROLLBACK, effects, (), coming), act)


def preview_of(
    ctx: TableContext, action: Action, effects: Sequence[Effect], closing: Collection[int], coming: Coming
) -> Preview:
    downstream = downstream_effects(ctx, coming, closing)
    consumers = consumers_of(ctx, [ctx.name, *coming, *(each.table for each in downstream)])
    return Preview(action, tuple(effects), tuple(closing), downstream, consumers)


def unchanged(ctx: TableContext, state: TableState, key: PartitionKey) -> Effect:
    """Returns the effect of a decision that leaves a partition's readers with what they have."""
    history = state.history(key)
    return Effect(ctx.name, key, _readable(history), _readable(history), history.latest_publication)


def _require_held(ctx: TableContext, batch: Batch, key: PartitionKey) -> None:
    sync_and_finish(ctx, ())
    if not any((each.batch, each.key) == (batch.id, key) for each in ctx.ledger.incidents.held()):
        raise UsageError(f"{key} of batch {batch.id} is not held now. Its history shows what became of it.")


def _request(ctx: TableContext, batch: Batch, key: PartitionKey, *, again: bool) -> Request:
    judged = ctx.ledger.audits.latest(batch.id)
    if again or judged is None or not is_current(ctx, batch, judged):
        validate(ctx, parameters := last_parameters(ctx.ledger, batch), on_engine=False)
        # Every incident stays open, as a preview publishes nothing.
        judged = audit(ctx, batch, parameters, to_publish=judged.partitions if judged else ())
    keys = set(judged.partitions) if batch.group else judged.bundled_with([key])
    return Request(ctx, batch, judged, only=keys, overridden={each for each in keys if judged.partitions[each].held})


def _publication_effects(request: Request, state: TableState, publication: Publication) -> Iterator[Effect]:
    judged = {each.key: each for each in masked(request.audit, request.ctx.resolved)}
    of_table = list(_schema_changes(request, state))
    for key in in_order(publication.changes):
        history, failed = state.history(key), [each for each in judged[key].checks if each.holds]
        after = Readable(publication.changes[key].rows, publication.batch)
        failures = tuple(f"{each.check}: {each.message}" for each in failed)
        note = "" if failed else "It passes its checks now."
        if judged[key].vacated:
            note = "The batch takes rows out of it."
        note, of_table = " ".join([note, *of_table]).strip(), []  # said once, beside the table's first partition
        yield Effect(publication.table, key, _readable(history), after, history.latest_publication, failures, note)


def _schema_changes(request: Request, state: TableState) -> Iterator[str]:
    """Yields what publishing the batch does to the table's columns, which the readers of every partition see."""
    ctx, batch, table = request.ctx, request.batch, state.snapshot
    if table is None or not table.schema:
        return
    sent = published_schema(ctx, batch.mode, batch.schema, table)
    if added := [name for name in sent.names if name not in table.schema.names]:
        yield f"The whole table gains the {'columns' if added[1:] else 'column'} {', '.join(added)}."
    if wider := [dotted(each.path) for each in rewrites(table.schema, sent)]:
        yield f"The whole table gets a wider type for {', '.join(wider)}."


def _answered(request: Request, publication: Publication) -> Iterator[int]:
    """Yields the incidents that a publication closes: its batch's, and those of older batches that it replaces."""
    ledger, batch = request.ctx.ledger, request.batch
    for each in (each for each in ledger.incidents.held() if each.key in publication.changes):
        held = ledger.batch(each.batch)
        is_replaced = held.position < batch.position and (held.mode is Mode.RECHECK or not publication.mode.adds)
        if held.id == batch.id or is_replaced:
            yield each.id


def _rollback_effect(
    ctx: TableContext, key: PartitionKey, history: PartitionHistory, plan: RollbackPlan, staleness: Staleness
) -> Effect:
    after, notes = Readable(plan.restored.change.rows, plan.restored.batch) if plan.restored else None, []
    if plan.before:
        notes.append("The rows that it had before come back, with no signal.")
    elif plan.restored is None:
        notes.append("It had no rows before, so it is emptied.")
    elif staleness.losses and (stale := staleness.of_rows(ctx.name, plan.remaining.versions)):
        after = None
        notes.append(f"Its earlier rows come back with no signal, as {stale}.")
    elif plan.restored.decided_by:
        notes.append(f"Those rows failed their audit, and {plan.restored.decided_by} overrode it.")
    if any(each.repairs for each in history.versions[len(plan.remaining.versions) :]):
        notes.append("This undoes a repair.")
    return Effect(ctx.name, key, _readable(history), after, history.latest_publication, note=" ".join(notes))


def _readable(history: PartitionHistory) -> Readable | None:
    return Readable(history.signal.rows, history.signal.batch) if history.signal else None


def _require_done(left: Sequence[Effect]) -> None:
    if left:
        raise UsageError(
            f"{left[0].key} of {left[0].table} changed while this was being done, so it was left alone. "
            "Its history shows what became of it."
        )
