"""Those who are told of the ledger's events. No step knows of them."""

from wap.contract.project import SETTINGS
from wap.receivers.alerts import AlertReceiver
from wap.receivers.delivery import Receiver
from wap.receivers.lineage import LineageReceiver
from wap.steps.workspace import Workspace


def receivers_of(workspace: Workspace) -> list[Receiver]:
    layout = workspace.layout
    if layout.sandbox:
        return []
    routes = layout.settings.alerts
    receivers: list[Receiver] = [AlertReceiver(name, route, layout.root / SETTINGS) for name, route in routes.items()]
    if lineage := layout.settings.openlineage:
        receivers.append(LineageReceiver(lineage, layout.root / SETTINGS))
    return receivers
