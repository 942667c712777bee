"""Those who are told of the ledger's events. No step knows of them."""

from wap.core.contract.project import SETTINGS
from wap.gate.context import TableContext
from wap.reporting.receivers.alerts import AlertReceiver
from wap.reporting.receivers.delivery import Receiver
from wap.reporting.receivers.lineage import LineageReceiver


def receivers_of(ctx: TableContext) -> list[Receiver]:
    layout = ctx.layout
    if layout.sandbox:
        return []
    routes = layout.settings.alerts
    receivers: list[Receiver] = [AlertReceiver(name, route, layout.root / SETTINGS) for name, route in routes.items()]
    if lineage := layout.settings.openlineage:
        receivers.append(LineageReceiver(lineage, layout.root / SETTINGS))
    return receivers
