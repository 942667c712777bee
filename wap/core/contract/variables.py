"""Fills in ${VAR} and ${VAR:-default} in a project's files."""

import os
import re
from collections import ChainMap
from collections.abc import Mapping

from wap.core.errors import UnsetVariable, UsageError

VARIABLE = re.compile(r"\$\{(\w+)(:-[^{}]*)?\}")
_SECRET_NAME = re.compile("secret|token|passw|pwd|credential|key|auth|sas|sig", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^/@\s]*:[^@\s]*(?=@)|(?<=\?)\S*=\S*")  # a user's password, and a signed query
_HIDDEN = "[secret]"


def expand(text: str, stated_in: object, variables: Mapping[str, str]) -> str:
    """Fills in each variable. `variables` take precedence over the environment."""
    known = ChainMap(dict(variables), os.environ)
    if "${" in VARIABLE.sub("", text):
        raise UsageError(f"{stated_in} has a ${{ that wap cannot fill in. Write ${{NAME}} or ${{NAME:-default}}.")
    for name, default in VARIABLE.findall(text):
        if not (known.get(name) or default):
            raise UnsetVariable(f"{stated_in} uses ${{{name}}}, which is not set. Set it in the environment.")
    return VARIABLE.sub(lambda found: known.get(found[1]) or found[2].removeprefix(":-"), text)


def without_secrets(text: str, variables: Mapping[str, str], *, fill_in: bool) -> str:
    """Returns a value as it may be shown. A variable stays as its name if it is unset, or is named like a secret."""
    known = ChainMap(dict(variables), os.environ)

    def shown(found: re.Match[str]) -> str:
        value = known.get(found[1]) or (found[2] or "").removeprefix(":-")
        return value if value and fill_in and not _SECRET_NAME.search(found[1]) else f"${{{found[1]}}}"

    return _IN_URL.sub(_HIDDEN, VARIABLE.sub(shown, text))
