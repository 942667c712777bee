"""Those who are told of the ledger's events. No step knows of them."""

from wap.core.contract.project import Layout
from wap.reporting.receivers.alerts import AlertReceiver
from wap.reporting.receivers.delivery import Receiver
from wap.reporting.receivers.lineage import LineageReceiver


def receivers_of(layout: Layout) -> list[Receiver]:
    if layout.sandbox:
        return []
    receivers: list[Receiver] = [AlertReceiver(name, route) for name, route in layout.settings.alerts.items()]
    if lineage := layout.settings.openlineage:
        receivers.append(LineageReceiver(lineage))
    return receivers
