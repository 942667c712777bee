"""Finds what could be done about each open incident, the least risky and the cheapest first. It stores nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from wap.adapters.sources import open_source
from wap.core.contract.model import Contract
from wap.core.contract.project import Layout
from wap.core.contract.variables import expand
from wap.core.errors import UsageError
from wap.core.location import is_uri
from wap.core.model.audit import Audit
from wap.core.model.batch import Batch, Mode
from wap.core.model.incident import Incident
from wap.core.model.partition import PartitionKey
from wap.core.model.repair import BREAK, REPLAY, RETRY, ROLLBACK, STALE
from wap.core.model.report import Kind, Status
from wap.core.model.timeline import in_time_order, place
from wap.features.repair.adapt import IntakeOptions
from wap.features.repair.plans import Option
from wap.features.repair.remedies import remedies
from wap.gate.audit.audit import is_current
from wap.gate.context import TableContext
from wap.gate.state.dependencies import Dependencies
from wap.gate.state.sync import sync_ledger
from wap.gate.write.intake import expected_columns
from wap.gate.write.write import batch_contents

_RECENT_BATCHES = 200


class OptionFinder:
    def __init__(self, ctx: TableContext) -> None:
        self._ctx, self._dependencies = ctx, Dependencies(ctx)
        self._content = cache(self._read_content)

    def repairs(self, incidents: Sequence[Incident], recipes_for: Sequence[Incident]) -> dict[int, list[Option]]:
        """Returns each incident's options. Only `recipes_for` get recipes, which are costly to try on the rows."""
        found: dict[int, list[Option]] = {
            each.id: list(self._for_missing(each)) for each in incidents if not each.batch
        }
        by_batch = defaultdict(list)
        for incident in (each for each in incidents if each.batch):
            by_batch[incident.batch].append(incident)
        for id_, own in by_batch.items():
            try:
                found |= self._for_held(self._ctx.ledger.batch(id_), own, recipes_for)
            except UsageError as error:  # such as rows that are gone, which is no reason to leave other batches
                found |= {each.id: [Option((RETRY,), "read its rows", objection=str(error))] for each in own}
        return found

    def _for_held(
        self, batch: Batch, own: Sequence[Incident], recipes_for: Sequence[Incident]
    ) -> dict[int, list[Option]]:
        ctx, audit = self._ctx, self._ctx.ledger.audits.latest(batch.id)
        assert audit is not None
        found = {each.id: list(self._reruns(batch, audit, each)) for each in own}
        wanted = [each for each in own if each in recipes_for and not _is_blocked_by_upstream(audit, each)]
        if batch.group:  # it is published whole
            wanted = []
        for incident, option in IntakeOptions(ctx, batch, audit).options(wanted):
            # The same rows would be held again, however the contract has changed.
            found[incident.id] = [*(o for o in found[incident.id] if option.objection or o.playbook != RETRY), option]
        # An audit that is out of date is no ground for a recipe, and one would take a feed's changes for rows.
        if wanted and is_current(ctx, batch, audit) and not ctx.contract.changes:
            for incident, option in self._recipes(batch, audit, wanted):
                found[incident.id].append(option)
        sending = {"sending": {"mode": batch.mode.value, "complete": batch.complete}}  # it can be sent again otherwise
        for each in own:
            options = (replace(option, details={**option.details, **sending}) for option in found[each.id])
            found[each.id] = [_with_caution(ctx, batch, [each.key], option) for option in options]
        return found

    def containments(self, incident: Incident) -> Iterator[Option]:
        """Yields the options that limit an incident's harm and leave it open."""
        signals, at = self._signals, place(incident.key)
        series = (key for key in signals if place(key).series == at.series)
        earlier = [key for key in series if at.moment and (place(key).moment or at.moment) < at.moment]
        if earlier and incident.key not in signals:
            last = in_time_order(earlier)[-1]
            yield Option((STALE,), f"serve {last} in its place, marked as stale", {"stand_in": dict(last.parts)})
        if self._downstream:
            yield Option((BREAK,), f"hold what {', '.join(self._downstream)} would make from it")

    @cached_property
    def _signals(self) -> set[PartitionKey]:
        return set(self._ctx.ledger.signals.current())

    @cached_property
    def _downstream(self) -> list[str]:
        return self._dependencies.downstream(self._ctx.name)

    @cached_property
    def _cursors(self) -> dict[str, int]:
        """The signal cursors of the tables that its checks read, which make a retry a new plan after each change."""
        names = self._dependencies.parents(self._ctx.name)
        return {name: self._ctx.other(name).ledger.signals.marks().cursor for name in names}

    def _for_missing(self, incident: Incident) -> Iterator[Option]:
        call, template = (incident.awaited or {}).get("call"), self._ctx.contract.source
        if call and call["batch"]:
            option = Option((RETRY,), f"audit and publish batch {call['batch']}", {"of_batch": call["batch"]})
            with suppress(UsageError):  # its rows are gone
                batch = self._ctx.ledger.batch(call["batch"])
                yield _with_caution(self._ctx, batch, batch_contents(self._ctx, batch).keys, option)
        elif call and call["paths"]:
            yield from self._replays(call["paths"], call["options"], None)
        elif template:
            values, layout = {name.lower(): text for name, text in incident.key.parts}, self._ctx.layout
            with suppress(KeyError):
                pattern = expand(template, self._ctx.contract.origin("source"), layout.variables)
                path = re.sub(r"\{(\w+)\}", lambda found: str(values[found[1].lower()]), pattern)
                yield from self._replays([path], {"partition": dict(incident.key.parts)}, None)

    def _reruns(self, batch: Batch, audit: Audit, incident: Incident) -> Iterator[Option]:
        """Yields the options that change no value, and the rollback of a change from outside."""
        if _is_blocked_by_upstream(audit, incident):
            return
        failed = [check for check in audit.partitions[incident.key].checks if check.holds]
        across = (Kind.REFERENCES, Kind.RECONCILE)
        looks_elsewhere = any(check.kind in across or check.status is Status.ERROR for check in failed)
        if not failed or not is_current(self._ctx, batch, audit):
            yield Option((RETRY,), "audit it under today's contract, and publish it", {"of_batch": batch.id})
        elif looks_elsewhere and self._has_moved_since(audit):
            details = {"of_batch": batch.id, "cursors": self._cursors}
            yield Option((RETRY,), "audit it again, as a table that it refers to has changed", details)
        if self._can_replay(batch, incident.key):
            declared = {
                name: sorted({dict(key.parts)[name] for key in batch.declared}, key=str)
                for key in batch.declared
                for name in key.columns
            }
            options = {"partition": declared, "mode": batch.mode.value}
            yield from self._replays(batch.provenance.paths, options, batch)
        if batch.mode is Mode.RECHECK:
            history = sync_ledger(self._ctx, [incident.key]).history(incident.key)
            if history.signal is None and history.last and history.last.signalled and history.parts():
                words = f"undo the change from outside, back to batch {history.last.batch}"
                yield Option((ROLLBACK,), words, {"back_to": history.last.publication})

    def _can_replay(self, batch: Batch, key: PartitionKey) -> bool:
        """Tells whether the source is safe to send again."""
        # A file that has changed may be the next one and not a fix, so only a replacement is taken from it.
        paths, ctx = batch.provenance.paths, self._ctx
        if not paths or batch.group or batch.mode is not Mode.REPLACE:
            return False
        others = (each for each in ctx.ledger.batches.recent(_RECENT_BATCHES) if each.position > batch.position)
        if any(each.provenance.paths == paths for each in others):
            return False
        return not any(sync_ledger(ctx, [key]).history(key).newer_than(batch))

    def _has_moved_since(self, audit: Audit) -> bool:
        others = (self._ctx.other(name).ledger.events for name in self._cursors)
        return any(event.at > audit.at for events in others for event in events.last(["signalled"]))

    def _replays(self, paths: Sequence[str], options: Mapping[str, Any], held: Batch | None) -> Iterator[Option]:
        if (content := self._content(tuple(paths))) and not (held and content == held.provenance.content):
            doubles = _can_add_twice(self._ctx.contract, options.get("mode"))
            caution = "its job may yet send these rows too, under another batch id" if doubles else None
            again = ", which has changed since" if held else ""
            details = {"paths": list(paths), "options": dict(options), "content": content}
            words = f"send {paths[0]}{' and others' * (len(paths) > 1)}{again}"
            yield Option((REPLAY,), words, details, caution=caution)

    def _read_content(self, paths: tuple[str, ...]) -> str | None:
        """Returns the digest of a source, or None while it is not there."""
        ctx = self._ctx
        with suppress(UsageError):
            expected = expected_columns(ctx, ctx.snapshot())
            return open_source(sources_at(ctx.layout, paths), expected, ctx.layout.locate).content
        return None

    def _recipes(self, batch: Batch, audit: Audit, incidents: Sequence[Incident]) -> Iterator[tuple[Incident, Option]]:
        found = remedies(self._ctx, batch, audit, {each.key: each.causes for each in incidents})
        for incident in incidents:
            for each in found[incident.key]:
                first = incident.causes[0]
                answers_first = (first.kind, first.column) == (each.cause.kind, each.cause.column)
                confidence = (first.confidence or 0) if answers_first else 0
                effect = (each.recipe, each.changed, each.removed, each.examples, each.objection, confidence)
                yield incident, Option(tuple(step.op for step in each.recipe), str(each.recipe), {}, *effect)


def sources_at(layout: Layout, paths: Sequence[str]) -> list[str]:
    """Returns the paths as sources, with relative ones taken from the project's folder."""
    return [path if is_uri(path) else str(layout.root / path) for path in paths]


def _is_blocked_by_upstream(audit: Audit, incident: Incident) -> bool:
    return any(check.kind in (Kind.CIRCUIT, Kind.STALE_INPUT) for check in audit.partitions[incident.key].checks)


def _can_add_twice(contract: Contract, mode: str | None) -> bool:
    return (mode or contract.mode) == Mode.APPEND and not contract.key


def _with_caution(ctx: TableContext, batch: Batch, keys: Collection[PartitionKey], option: Option) -> Option:
    """Adds a caution where another batch has added rows to these partitions since this one was sent."""
    if option.objection or not _can_add_twice(ctx.contract, batch.mode):
        return option
    state = sync_ledger(ctx, keys)
    lacking = (history for history in map(state.history, keys) if not history.holding(batch))
    for entry in (entry for history in lacking for entry in history.versions):
        if entry.at > batch.sent_at and entry.identity != batch.identity:  # the audit cannot tell them from new rows
            caution = f"batch {entry.batch} has added rows since, which may be these in another form"
            return replace(option, caution=caution)
    return option
