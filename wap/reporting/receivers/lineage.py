"""Tells an OpenLineage backend of each audit and publication, as a run."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from wap.adapters.ledger.events import Delivery, Event
from wap.core.contract.documents import expand
from wap.core.contract.receivers import LINEAGE, LineageSettings
from wap.core.errors import UsageError
from wap.gate.context import TableContext

AUDITS = {"batch_audited": "audit", "shadow_audited": "shadow"}  # each kind of event, with its job
PUBLICATIONS = {"batch_published": "publish", "rolled_back": "rollback", "table_adopted": "adopt"}


@dataclass(frozen=True)
class LineageReceiver:
    settings: LineageSettings
    stated_in: Path
    name: ClassVar[str] = LINEAGE

    @property
    def kinds(self) -> Collection[str]:
        return AUDITS | PUBLICATIONS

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

        settings, stated_in = self.settings, self.stated_in
        variables = ctx.layout.variables
        url = expand(settings.url.get_secret_value(), stated_in, variables)
        key = expand(settings.api_key.get_secret_value(), stated_in, variables) if settings.api_key else None
        if events := run_events(ctx, event, expand(settings.namespace, stated_in, variables)):
            post(events, url, key)
        return bool(events)
