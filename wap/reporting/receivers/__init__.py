"""The receivers that are sent the ledger's events. The gate and the features do not know of them."""

from wap.core.contract.project import Layout
from wap.reporting.receivers.delivery import Receiver


def receivers_of(layout: Layout) -> list[Receiver]:
    if layout.sandbox or not (layout.settings.alerts or layout.settings.openlineage):
        return []
    from wap.reporting.receivers.alerts import AlertReceiver
    from wap.reporting.receivers.lineage import LineageReceiver

    receivers: list[Receiver] = [AlertReceiver(name, route) for name, route in layout.settings.alerts.items()]
    if lineage := layout.settings.openlineage:
        receivers.append(LineageReceiver(lineage))
    return receivers
