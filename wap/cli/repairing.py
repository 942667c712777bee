"""The commands that explain and repair incidents, and test a contract with faults."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wap.cli.app import Call, command
from wap.cli.options import By, OptionalTable, Parameters, Reason, TableName, parameter_values
from wap.cli.output import Output, columns, listed, with_notes
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.features.drill.report import Drill

_LISTED = 10  # exercises that went wrong


@command
def explain(
    call: Call,
    table: TableName,
    incident: Annotated[int | None, Argument(metavar="[ID]", help="By default, each that is open.")] = None,
) -> Output:
    """Show why an incident happened, whom it affects, and what was decided."""
    target = call.table(table)
    found, warning = target.explain(incident), target.deadline_at_risk()
    paragraphs = [*(map(str, found) if found else [f"{table} has no open incidents."]), *filter(None, [warning])]
    return listed(found, lambda: "\n\n".join(paragraphs))


@command
def repair(
    call: Call,
    table: TableName,
    by: Annotated[str | None, Option(metavar="NAME", help="Who approves. By default, only the policy.")] = None,
    incident: Annotated[int | None, Option(metavar="ID", help="By default, each that is open.")] = None,
    plan: Annotated[
        list[str] | None, Option("--plan", metavar="PLAN", help="Approve only what --dry-run showed.")
    ] = None,
    action: Annotated[str | None, Option(metavar="KIND", help="Such as quarantine, stale or break.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plans, and change nothing.")] = False,
) -> Output:
    """Plan, apply, audit and publish repairs. Exits 1 if an incident stays open."""
    report = call.table(table).repair(by=by, incident=incident, plan=plan or (), action=action, dry_run=dry_run)
    return Output(report.to_json, lambda: str(report), int(bool(report.unresolved) and not dry_run))


@command
def quarantine(call: Call, table: TableName) -> Output:
    """List the rows that repairs have set aside; `rows` shows those that fail a batch's checks."""
    found = call.table(table).quarantined()
    header = ("PLAN", "PARTITION", "ROWS", "EXPIRES", "REPAIR")
    lines = ((r.id, r.key, r.plan["removed"], f"{r.expires_at:%Y-%m-%d}", r.plan["words"]) for r in found)
    advice = f"Publish them:  wap release {table} PLAN --by NAME --reason TEXT"
    nothing = f"No repair of {table} has rows in quarantine. For those of a rule:  wap rows {table} BATCH"
    return listed(found, lambda: with_notes(columns(header, lines), [advice]) if found else nothing)


@command
def release(
    call: Call,
    table: TableName,
    plan: Annotated[str, Argument(metavar="PLAN", help="As `wap quarantine` lists it.")],
    by: By,
    reason: Reason,
) -> Output:
    """Publish the rows that a repair set aside; `override` publishes a held partition."""
    report = call.table(table).release(plan, by=by, reason=reason)
    return Output(report.to_json, lambda: str(report), int(bool(report.held)))


@command
def feedback(
    call: Call,
    table: TableName,
    incident: Annotated[int, Argument(metavar="ID", help="An incident, open or closed.")],
    by: By,
    true_alarm: Annotated[bool | None, Option("--true-alarm/--false-alarm", help="Whether the data was bad.")] = None,
    cause: Annotated[str | None, Option(metavar="right|wrong|KIND", help="What it proved to be.")] = None,
    repair: Annotated[str | None, Option(metavar="kept|undone", help="What became of its repair.")] = None,
) -> Output:
    """Record what an incident proved to be, for wap to learn from; unlike `dismiss`, it closes nothing."""
    given = call.table(table).feedback(incident, by=by, true_alarm=true_alarm, cause=cause, repair=repair)
    return Output(lambda: {"incident": incident, **vars(given)}, lambda: f"Noted for incident {incident}.")


@command
def scorecard(call: Call, table: OptionalTable = None) -> Output:
    """Show how quickly and how well past incidents were handled; `incidents` lists the open ones."""
    found = [each.scorecard() for each in call.tables(table)]
    return listed(found, lambda: "\n\n".join(map(str, found)))


@command
def drill(
    call: Call,
    table: TableName,
    trials: Annotated[int, Option(metavar="N", help="How often to inject each fault.")] = 2,
    seed: Annotated[int, Option(metavar="N", help="Another seed gives other faults.")] = 0,
    parameter: Parameters = None,
) -> Output:
    """Inject faults into copies of good data, to see what is caught; `backtest` uses the data as it is."""
    found = call.table(table).drill(trials=trials, seed=seed, parameters=parameter_values(parameter))
    return Output(found.to_json, lambda: _drill_lines(found))


def _drill_lines(found: "Drill") -> Iterator[str]:
    from wap.core.model.words import counted

    faults, partitions = counted(len(found.exercises), "fault"), counted(len(found.partitions), "partition")
    yield f"{found.table}: {faults} in copies of {partitions}"
    if found.held_anyway:
        left_out = counted(len(found.held_anyway), "partition")
        yield f"Left out: {left_out} that the contract would hold as published. See why:  wap backtest {found.table}"
    if found.is_learning:
        yield "Still learning: until the table has more history, anomaly checks hold only the grossest faults."
    if not found.exercises:
        return
    counts = {**found.by_fault, "all untuned": found.untuned, "all": found.total}
    yield ""
    yield columns(("FAULT", *map(str.upper, found.total)), ((name, *each.values()) for name, each in counts.items()))
    notes = [f"WRONG {e.key}: {e.fault.name}; it would {e.recipe}" for e in found.exercises if e.wrong]
    for missed in (each for each in found.exercises if not each.cause):
        where = f" in {', '.join(missed.columns)}" if missed.columns else ""
        notes.append(f"MISSED {missed.key}: {missed.fault.name}{where}")
    yield from map(printable, ["", *notes[:_LISTED]] if notes else ())
    if notes[_LISTED:]:
        yield f"and {len(notes) - _LISTED:,} more; --json has them all"
