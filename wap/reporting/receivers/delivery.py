"""Takes a table's events to each receiver, in order and at least once."""

import shlex
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Protocol, TypeVar

from wap.adapters.ledger import Ledger
from wap.adapters.ledger.alarms import ALARM_CLEARED, ALARM_RAISED
from wap.adapters.ledger.events import Delivery, Event
from wap.core.contract.project import SETTINGS, Layout
from wap.core.contract.variables import expand
from wap.core.errors import UsageError, WapError
from wap.gate.context import TableContext

TIMEOUT_SECONDS = 4  # to connect, and again to answer
_AFTER_CALL_SECONDS = 5  # that a job spends on a receiver's backlog
_SLOW_SECONDS, _REST = 1, timedelta(minutes=1)  # jobs leave a receiver that hangs to `wap watch`, for a while
_PAGE = 200
CONTENT_REFUSALS = (400, 413, 422)  # HTTP's statuses for a request that would fail again
_REFUSED, _REPORTED = "delivery_refused", "refusals_reported"
_REFUSALS_SHOWN = 10  # by one watch; the rest are counted
Message = TypeVar("Message")


class Refused(UsageError):
    """A receiver rejected a message for its content, so sending it again cannot help."""

    shortened = False  # it took a shorter one instead


def send_or_shorten(send: Callable[[Message], None], whole: Message, short: Message) -> None:
    """Sends `short` if `whole` is refused. It then raises Refused either way, so that the loss is reported."""
    try:
        send(whole)
    except Refused as refused:
        send(short)
        refused.shortened = True
        raise


def expand_setting(text: str, layout: Layout) -> str:
    """Fills in each ${VAR} in a value from conf/wap.yml."""
    return expand(text, layout.root / SETTINGS, layout.variables)


class Receiver(Protocol):
    @property
    def name(self) -> str:
        """The name under which its cursor is stored."""

    @property
    def kinds(self) -> Collection[str]: ...

    def concerns(self, ctx: TableContext, event: Event, delivery: Delivery) -> bool:
        """Tells whether the receiver wants the event. It should be cheap."""

    def send(self, ctx: TableContext, event: Event) -> bool:
        """Sends the event, and tells whether there was anything to say. Fails with a WapError that has no secret."""


@dataclass(frozen=True)
class Delivered:
    sent: int = 0
    failure: str | None = None
    outage: bool = False  # the failure may pass by itself


def deliver(ctx: TableContext, receiver: Receiver, *, after_call: bool) -> Delivered:
    """Sends a receiver its pending events. With `after_call`, it stops early so as not to keep a job waiting."""
    ledger, done, start = ctx.ledger, Delivered(), time.monotonic()
    while not (after_call and time.monotonic() - start > _AFTER_CALL_SECONDS):
        delivery = ledger.deliveries.of(receiver.name)
        if after_call and delivery.resting_until and delivery.resting_until > datetime.now(UTC):
            return replace(done, failure=delivery.failure)
        cursor, event = _next_event(ctx, receiver, delivery)
        # Whoever has the claim looks again afterwards, so it also sends what this call has added.
        if cursor == delivery.cursor or not ledger.deliveries.claim(delivery):
            break
        began = time.monotonic()
        try:
            done = replace(done, sent=done.sent + bool(event and receiver.send(ctx, event)))
        except Refused as refused:
            assert event
            done = replace(done, sent=done.sent + refused.shortened)
            _record_refusal(ledger, receiver, event, refused)
        except WapError as error:
            ledger.deliveries.fail(delivery, str(error), _REST * (time.monotonic() - began > _SLOW_SECONDS))
            return replace(done, failure=str(error), outage=not isinstance(error, UsageError))
        ledger.deliveries.advance(delivery, cursor, _alarms_after(delivery, event))
    return done


def _record_refusal(ledger: Ledger, receiver: Receiver, event: Event, refused: Refused) -> None:
    outcome = "It was sent shorter" if refused.shortened else "It was set aside, and later ones go on"
    told = (
        f"{refused} to event {event.id} ({event.kind}, {event.at:%Y-%m-%d %H:%M} UTC). {outcome}. "
        f"Check what the receiver accepts. See what happened: wap history {shlex.quote(ledger.table)}"
    )
    ledger.events.add(_REFUSED, {"receiver": receiver.name, "event": event.id, "told": told})


def report_refusals(ledger: Ledger) -> list[str]:
    """Describes each refusal once, whichever call met it."""
    events = ledger.events
    reported = max((each.details["until"] for each in events.last([_REPORTED])), default=0)
    if not (found := events.after(reported, [_REFUSED])):
        return []
    events.add(_REPORTED, {"until": found[-1].id})
    told = [each.details["told"] for each in found[:_REFUSALS_SHOWN]]
    return [*told, f"And {rest:,} more like them."] if (rest := len(found) - len(told)) else told


def _alarms_after(delivery: Delivery, event: Event | None) -> frozenset[str]:
    if event is None or event.kind not in (ALARM_RAISED, ALARM_CLEARED):
        return delivery.alarms
    alarm = {event.details["alarm"]}
    return delivery.alarms | alarm if event.kind == ALARM_RAISED else delivery.alarms - alarm


def _next_event(ctx: TableContext, receiver: Receiver, delivery: Delivery) -> tuple[int, Event | None]:
    """Returns the cursor to move to, and the event to send first, if there is one."""
    cursor = delivery.cursor
    for event in ctx.ledger.events.after(cursor, receiver.kinds, _PAGE):
        cursor = event.id
        if receiver.concerns(ctx, event, delivery):
            return cursor, event
    return cursor, None
