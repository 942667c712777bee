"""Plans repairs, has the policy rule on them, and carries out those that are approved."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from wap.adapters.ledger import Ledger
from wap.core.errors import UsageError, did_you_mean
from wap.core.model.batch import Mode, digest
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey, in_order
from wap.core.model.repair import ADAPTING, CONTAINING, RETRY, RepairRecord, RepairState
from wap.core.model.report import PartitionReport, Report
from wap.core.privacy.masking import masked
from wap.features.incidents.feedback import incident_of
from wap.features.incidents.policy import ACTIONS, Policy, Stance
from wap.features.monitoring.deadlines import open_incidents
from wap.features.repair.carry_out import carry_out
from wap.features.repair.options import OptionFinder
from wap.features.repair.plans import RepairPlan, RepairReport
from wap.features.repair.ruling import PolicyRuling
from wap.gate.context import TableContext
from wap.gate.reaudit import held_batches
from wap.recipe.model import OPERATIONS


@dataclass(frozen=True)
class RepairOptions:
    by: str | None = None  # who approves
    incident: int | None = None
    plans: Collection[str] = ()  # that were previewed; no other is approved
    action: str | None = None
    dry_run: bool = False
    batch: str | None = None
    unattended: bool = False  # no person is asking, so it plans only what has not been ruled on

    @property
    def narrowed(self) -> str:
        """The command-line options that chose these plans, for the command that approves them."""
        return "".join(f" --{name} {value}" for name in ("incident", "action") if (value := getattr(self, name)))


def repair(ctx: TableContext, request: RepairOptions) -> RepairReport:
    """Repairs the open incidents that the request names. A plan that fails gives way to the next."""
    _require_valid(ctx.ledger, request)
    policy, found = Policy.of(ctx.layout.root), _incidents(ctx, request)
    plans, reports = _plans(ctx, policy, found, request), list[Report]()
    if request.plans:
        plans = _previewed(ctx.ledger, plans, request)
    if request.dry_run:
        report = _report(ctx, plans, reports, len(found), _preview_id(plans) if plans else None)
        return replace(report, narrowed=request.narrowed)
    done: dict[str, RepairPlan] = {}
    while plans:
        done |= {plan.id: plan for plan in _act(ctx, policy, plans, request.by, reports)}
        states = {plan.incident.id: done[plan.id].state for plan in plans}
        if request.plans and any(done[plan.id].state is RepairState.APPLIED for plan in plans if plan.adapts):
            request = RepairOptions(batch=request.batch)  # others of that shape need no approval, and get no other
        if request.plans or not {RepairState.FAILED, RepairState.APPLIED} & set(states.values()):
            break
        # Those whose plan failed, and those that had to wait for another on their partition.
        settled = {plan.incident.id for plan in done.values() if plan.state is not RepairState.FAILED}
        again = [each for each in _incidents(ctx, request) if each.id not in settled]
        plans = [plan for plan in _plans(ctx, policy, again, request) if plan.id not in done]
    left = _incidents(ctx, request)
    if not request.action and not request.plans:
        containing = _containments(ctx, policy, left)
        done |= {plan.id: plan for plan in _act(ctx, policy, containing, None, reports)}
    return replace(_report(ctx, list(done.values()), reports, len(left), None), narrowed=request.narrowed)


def _require_valid(ledger: Ledger, request: RepairOptions) -> None:
    if request.by is not None and not (request.by.strip() and request.by.isprintable()):
        raise UsageError("An approval needs a person's name. Give --by NAME.")
    if request.action and request.action not in ACTIONS:
        advice = did_you_mean(request.action, ACTIONS) or f" They are {', '.join(ACTIONS)}."
        raise UsageError(f"There is no action named {request.action}.{advice}")
    if request.incident is not None:
        incident_of(ledger, request.incident)


def _incidents(ctx: TableContext, request: RepairOptions) -> list[Incident]:
    """Returns the open incidents that the request names, except any that a later held batch would replace."""
    found = open_incidents(ctx)
    latest = {(batch.id, key) for batch, keys in held_batches(ctx.ledger) for key in keys}
    found = [each for each in found if not each.batch or (each.batch, each.key) in latest]
    return [each for each in found if request.incident in (None, each.id) and request.batch in (None, each.batch)]


def _ruling(ctx: TableContext, policy: Policy) -> PolicyRuling:
    records = ctx.ledger.decisions.all()
    return PolicyRuling(policy, ctx.contract.tier, ctx.resolved.fingerprint, records, ctx.transform.id)


def _plans(ctx: TableContext, policy: Policy, found: Sequence[Incident], request: RepairOptions) -> list[RepairPlan]:
    ruling, options = _ruling(ctx, policy), OptionFinder(ctx)
    records = {record.id: record for record in ruling.records}
    spent = {id_ for id_, record in records.items() if record.state is RepairState.FAILED}
    ruled = _ruled_on(ruling) if request.unattended else set()
    if request.action in CONTAINING:
        weighed = {each.id: list(options.containments(each)) for each in found}
    else:
        wants_recipes = request.action is None or request.action in (*OPERATIONS, *ADAPTING, RETRY)
        weighed = options.repairs(found, [each for each in found if each.id not in ruled and wants_recipes])
    plans, taken, adapting = [], set(), None
    for incident in found:
        own = [option for option in weighed[incident.id] if request.action in (None, *option.actions)]
        plan = ruling.plan(incident, own, spent)
        if plan.adapts and (adapting := adapting or incident.batch) != incident.batch:  # one may serve them all
            continue
        if plan.option and plan.option.details.get("sending", {}).get("mode") == Mode.APPEND:
            if incident.key in taken:  # the two batches may have the same rows, which shows once the first is in
                continue
            taken.add(incident.key)
        # With a choice of options left out, having none left is no reason to call the owner.
        if plan.option or not (request.action or incident.id in ruled):
            plans.append(_as_recorded(plan, records.get(plan.id)))
    return plans


def _ruled_on(ruling: PolicyRuling) -> set[int]:
    """Returns the incidents whose recipes were weighed under today's contract and policy, with none left to apply."""
    current = [record for record in ruling.records if record.basis == ruling.basis]
    weighed = (r for r in current if r.state is not RepairState.FAILED and r.playbook not in CONTAINING)
    return {r.incident for r in weighed} - {r.incident for r in current if r.state is RepairState.APPROVED}


def _containments(ctx: TableContext, policy: Policy, found: Sequence[Incident]) -> list[RepairPlan]:
    """Returns the containment plans that the policy executes, and that are not in force yet."""
    if all(policy.stance(ctx.contract.tier, [action]) is not Stance.EXECUTE for action in CONTAINING):
        return []
    ruling, options = _ruling(ctx, policy), OptionFinder(ctx)
    in_force = {(r.incident, r.playbook) for r in ruling.records if r.state is RepairState.APPLIED}
    new = ((each, o) for each in found for o in options.containments(each) if (each.id, o.playbook) not in in_force)
    plans = (ruling.plan(incident, [option], ()) for incident, option in new)
    return [plan for plan in plans if plan.stance is Stance.EXECUTE]


def _preview_id(plans: Sequence[RepairPlan]) -> str:
    ids = sorted(plan.id for plan in plans if plan.state in (RepairState.PROPOSED, RepairState.APPROVED))
    return ids[0] if len(ids) == 1 else digest(ids)[:12]


def _previewed(ledger: Ledger, plans: list[RepairPlan], request: RepairOptions) -> list[RepairPlan]:
    if _preview_id(plans) in request.plans:
        return [plan for plan in plans if plan.state in (RepairState.PROPOSED, RepairState.APPROVED)]
    applied = {record.id for record in ledger.decisions.all() if record.state is RepairState.APPLIED}
    if gone := [id_ for id_ in request.plans if id_ not in applied and id_ not in {plan.id for plan in plans}]:
        raise UsageError(
            f"{gone[0]} is not the plan now: it was carried out, or the incident, its source, the contract or the "
            f"policy has changed. Nothing was approved. See: wap repair {ledger.table} --dry-run"
        )
    return [plan for plan in plans if plan.id in request.plans]


def _act(
    ctx: TableContext, policy: Policy, plans: Sequence[RepairPlan], by: str | None, reports: list[Report]
) -> Iterator[RepairPlan]:
    if not plans:
        return
    decisions = ctx.ledger.decisions
    records = decisions.enter([plan.proposal() for plan in plans], _ruling(ctx, policy).basis, by)
    recorded = (_as_recorded(plan, records[plan.id]) for plan in plans)
    approved = [plan for plan in recorded if plan.state is RepairState.APPROVED]
    reports += carry_out(ctx, approved, policy.quarantine)
    records = {record.id: record for record in decisions.all()} if approved else records
    yield from (_as_recorded(plan, records[plan.id]) for plan in plans)


def _without_rows(partition: PartitionReport) -> PartitionReport:
    """Drops the checks' sample rows, because a swap leaves a sensitive value in another column."""
    return replace(partition, checks=tuple(replace(check, sample=()) for check in partition.checks))


def _as_recorded(plan: RepairPlan, record: RepairRecord | None) -> RepairPlan:
    return replace(plan, approvals=record.approvals, state=record.state, outcome=record.outcome) if record else plan


def _report(
    ctx: TableContext, plans: Sequence[RepairPlan], reports: Sequence[Report], unresolved: int, preview: str | None
) -> RepairReport:
    """Builds the report, with each partition as it was last audited."""
    partitions: dict[PartitionKey, PartitionReport] = {}
    for batch in dict.fromkeys(plan.incident.batch for plan in plans if plan.incident.batch):
        keys = [plan.incident.key for plan in plans if plan.incident.batch == batch]
        if audit := ctx.ledger.audits.latest(batch, keys):
            partitions |= {each.key: _without_rows(each) for each in masked(audit, ctx.resolved)}
    partitions |= {each.key: each for report in reports for each in report.partitions}
    batches = {report.batch for report in reports} or {plan.incident.batch or None for plan in plans}
    listed = tuple(partitions[key] for key in in_order(partitions))
    batch_id = batches.pop() if len(batches) == 1 else None
    return RepairReport(ctx.name, batch_id, listed, plans=tuple(plans), preview=preview, unresolved=unresolved)
