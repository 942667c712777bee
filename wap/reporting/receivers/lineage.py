"""Sends each audit and publication to an OpenLineage backend, as a run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from wap.adapters.ledger.events import Delivery, Event
from wap.core.contract.receivers import LINEAGE, LineageSettings
from wap.core.errors import UsageError
from wap.gate.context import TableContext
from wap.reporting.receivers.delivery import expand_setting

_AUDITS = {"batch_audited": "audit", "shadow_audited": "shadow"}  # each kind of event, with its job
_JOBS = _AUDITS | {"batch_published": "publish", "rolled_back": "rollback", "table_adopted": "adopt"}


@dataclass(frozen=True)
class LineageReceiver:
    settings: LineageSettings
    name: ClassVar[str] = LINEAGE
    kinds: ClassVar[Collection[str]] = _JOBS

    def concerns(self, ctx: TableContext, event: Event, delivery: Delivery) -> bool:
        return event.at >= delivery.since

    def send(self, ctx: TableContext, event: Event) -> bool:
        try:
            from wap.reporting.receivers.openlineage.backend import post
            from wap.reporting.receivers.openlineage.runs import run_events
        except ImportError:
            raise UsageError(
                "conf/wap.yml sets openlineage, and its client is not installed. Install wap's openlineage extra."
            ) from None

        settings, layout = self.settings, ctx.layout
        url = expand_setting(settings.url.get_secret_value(), layout)
        key = expand_setting(settings.api_key.get_secret_value(), layout) if settings.api_key else None
        namespace = expand_setting(settings.namespace, layout)
        if events := run_events(ctx, event, namespace, _JOBS[event.kind], is_audit=event.kind in _AUDITS):
            post(events, url, key)
        return bool(events)
