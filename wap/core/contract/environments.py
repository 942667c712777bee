"""Keeps an environment from using the ledger of another's warehouse, whose signals it would withdraw."""

import re

from wap.core.contract.documents import refusal
from wap.core.contract.layers import Layer
from wap.core.contract.variables import VARIABLE

_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


def require_own_ledger(base: Layer, own: Layer) -> None:
    """Refuses an environment whose ledger is stated for another warehouse too. `own` is its part of the settings."""
    warehouse, ledger = _places(base, own.content)
    if not ledger or VARIABLE.search(ledger):  # each deployment may set the variable for itself
        return
    others = {f"the environment {name}": each for name, each in base.part("environments").content.items()}
    for name, stated in {"a call with no environment": {}, **others}.items():
        theirs = _places(base, stated)
        if theirs[0] != warehouse and theirs[1] == ledger:
            fault = f"{own.within[-1]} has the same ledger as {name}, but another warehouse"
            advice = "Give each warehouse a ledger of its own. With ledger: null, it is in the warehouse."
            raise refusal([f"{own.origin()}: {fault}, so each would withdraw the other's signals. {advice}"])


def _places(base: Layer, environment: object) -> tuple[str, str]:
    stated = {**base.content, **(environment if isinstance(environment, dict) else {})}
    return str(stated.get("warehouse") or "warehouse").rstrip("/"), _CREDENTIALS.sub(
        "", str(stated.get("ledger") or "")
    )
