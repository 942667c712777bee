"""Renders templates, under a policy that lets a page use its own style and script and nothing else."""

import base64
import hashlib
import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from wap.core.model.partition import PartitionKey
from wap.core.model.words import clock, counted, duration, figure
from wap.core.printable import printable
from wap.reporting.board import State
from wap.web import charts
from wap.web.links import Links
from wap.web.states import OUTAGE, REPAIRED, kind_of, outcome_of, shown_state

STYLE, SCRIPT = (files("wap.web").joinpath("templates", name).read_text("utf-8") for name in ("page.css", "page.js"))
SIGNS: dict[str, tuple[str, str]] = {  # so that no state is told by colour alone
    State.PASS: ("✓", "Published, and passed every check"),
    State.WARN: ("!", "Published with a warning"),
    State.HELD: ("✕", "Failed a check, and waits for a fix or a decision"),
    REPAIRED: ("R", "Published by a repair, which passed the audit"),
    State.OVERRIDDEN: ("O", "Failed, and was published on a person's decision"),
    State.ADOPTED: ("A", "Taken over as it stood, with no check"),
    State.LATE: ("L", "Past its deadline and has not come, or is stale and has not been built again"),
    OUTAGE: ("↯", "The call that was to bring it failed for a service"),
    State.MISSING: ("?", "A gap between partitions"),
    State.FAILED: ("F", "Failed in a shadow audit, or in a batch that no longer waits"),
    State.UNPUBLISHED: ("○", "Audited, and has no signal: staged, rolled back or withdrawn"),
    "discarded": ("D", "Was held, and a person gave it up"),
    "dismissed": ("-", "Was late, and a person said that it will not come"),
}
_CELL_CHARACTERS = 300
_LONGEST_FIGURE = 1e15  # from here on, `figure` would round whole digits away
_SPANS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


FILE_POLICY = f"default-src 'none'; style-src {_digest(STYLE)}; img-src data:; base-uri 'none'"
SERVER_POLICY = (
    f"{FILE_POLICY}; script-src {_digest(SCRIPT)}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


def render(template: str, **context: Any) -> str:
    return environment().get_template(f"{template}.html").render({"links": Links(), **context})


@cache
def environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("wap.web")
    made = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    made.filters |= {"counted": counted, "ago": _ago, "utc": clock, "cell": cell_text, "thousands": "{:,}".format}
    made.filters |= {"percent": percent, "figure": _figure, "shown_state": shown_state, "kind": kind_of}
    made.filters["outcome"] = outcome_of
    made.filters["duration"] = lambda seconds: duration(timedelta(seconds=seconds))
    made.globals |= {"style": Markup(STYLE), "script": Markup(SCRIPT), "signs": SIGNS, "plot": charts}
    made.globals["key_of"] = PartitionKey.of
    return made


def _ago(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return next((f"{counted(math.floor(seconds / n), unit)} ago" for unit, n in _SPANS if seconds >= n), "just now")


def percent(value: float, width: float = 0) -> str:
    """Formats a share, with enough decimals that only the whole shows as 100%."""
    gap = min(each for each in (width, 1 - value, 1) if each > 1e-12)
    places = min(max(math.ceil(-math.log10(gap * 100)) + 1, 1), 5)
    return f"{value * 100:.{places}f}".rstrip("0").rstrip(".") + "%"


def _figure(value: object) -> str:
    if isinstance(value, float) and abs(value) < _LONGEST_FIGURE:
        return figure(value)
    return "null" if value is None else cell_text(value)


def _every_digit(value: float) -> str:
    """Returns the shortest text that reads back as the same number, with no exponent unless it is extreme."""
    return (format(Decimal(repr(value)), "f") if 1e-9 <= abs(value) < 1e21 else repr(value)).removesuffix(".0")


def cell_text(value: object) -> str:
    text = _every_digit(value) if isinstance(value, float) else str(value)
    return printable(text[:_CELL_CHARACTERS]) + "..." * (len(text) > _CELL_CHARACTERS)
