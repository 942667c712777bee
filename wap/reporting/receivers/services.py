"""Sends an alert in the form that its service takes, and interprets the answer."""

import html
import json
import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.request import Request

from apprise import Apprise, AppriseAsset, LogCapture, NotifyFormat, NotifyType
from apprise.plugins.base import NotifyBase

from wap.core.contract.receivers import Severity
from wap.core.errors import ServiceError, UsageError
from wap.core.model.report import plain
from wap.reporting.receivers.delivery import CONTENT_REFUSALS, TIMEOUT_SECONDS, Refused
from wap.reporting.receivers.posting import Answer, json_request, post

LINE_CHARACTERS = 300  # enough to see a pattern on a phone
_ASSET = AppriseAsset(app_id="wap", app_desc="wap", app_url="", image_url_mask="", image_url_logo="", async_mode=False)
_TYPES = {"info": NotifyType.INFO, "warning": NotifyType.WARNING}
_PAGERDUTY, _PAGERDUTY_SUMMARY, _PAGERDUTY_KEY = "https://events.pagerduty.com/v2/enqueue", 1024, 255  # its limits
_SLACK_CONTENT_ERRORS = ("invalid_payload", "invalid_attachments", "msg_too_long", "no_text")
Sender = Callable[[], Answer | None]


@dataclass(frozen=True)
class Alert:
    key: str  # the same for an alert and its resolution, and for one that is sent twice
    resolved: bool
    severity: Severity
    table: str
    owner: str | None
    batch: str | None
    at: datetime
    title: str
    evidence: Sequence[str]
    commands: Sequence[str]

    @property
    def text(self) -> str:
        owner = [f"Owner: {self.owner}"] if self.owner else []
        return "\n\n".join("\n".join(lines) for lines in (self.evidence, self.commands, owner) if lines)

    def shortened(self) -> "Alert":
        """Returns the alert with only its title and its first command, which shows the rest."""
        return replace(self, title=self.title[:LINE_CHARACTERS], evidence=[], commands=self.commands[:1])


def send(alert: Alert, receiver: str, service: str, address: str, endpoint: str | None) -> None:
    """Sends an alert. Raises Refused if the receiver will never take it, and ServiceError if it may do so later."""
    with _captured_log() as log:
        try:
            sender = _SENDERS[service](alert, address.strip(), endpoint)
        except (TypeError, ValueError):
            invalid = f"The {service} address of the receiver {receiver} is not valid. Mend it in conf/wap.yml."
            raise UsageError(invalid) from None
        answer = _with_deadline(sender)
        if answer is None and (status := re.search(r"error=([3-5]\d\d)\b", log.getvalue())):
            answer = Answer(int(status[1]), "")  # Apprise tells it only there
    if answer is None:
        why, for_content = "could not be reached, or refused the alert", False
    elif not HTTPStatus.OK <= answer.status < HTTPStatus.MULTIPLE_CHOICES:
        # PagerDuty answers 400 to a wrong key too.
        is_wrong_key = service == "pagerduty" and re.search("routing.key", answer.body, re.IGNORECASE)
        why = f"answered with the status {answer.status}"
        for_content = answer.status in CONTENT_REFUSALS and not is_wrong_key
    elif service == "slack" and (said := _fields(answer)).get("ok") is False:
        why, for_content = 'answered "ok": false', said.get("error") in _SLACK_CONTENT_ERRORS
    else:
        return
    if for_content:
        raise Refused(f"The receiver {receiver} {why}")
    raise ServiceError(f"The receiver {receiver} {why}. Check it, and its address in conf/wap.yml.")


def _fields(answer: Answer) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(answer.body), dict):
            return fields
    return {}


def _with_deadline(sender: Sender) -> Answer | None:
    """Limits the total time of a request, as a socket's timeout does not end an answer that trickles in."""
    answers: list[Answer | None] = []
    thread = threading.Thread(target=lambda: answers.append(sender()), daemon=True)
    thread.start()
    thread.join(2 * TIMEOUT_SECONDS)
    return next(iter(answers), None)


@contextmanager
def _captured_log() -> Iterator[Any]:
    """Captures Apprise's log and keeps it from other handlers, as it can quote an address, which is a secret."""
    logger = logging.getLogger("apprise")
    before, logger.propagate = logger.propagate, False
    try:
        with LogCapture(level=logging.WARNING) as log:
            yield log
    finally:
        logger.propagate = before


def _kind(alert: Alert) -> NotifyType:
    return NotifyType.SUCCESS if alert.resolved else _TYPES.get(alert.severity, NotifyType.FAILURE)


def _posting(request: Request) -> Sender:
    return partial(post, request, TIMEOUT_SECONDS)


def _slack(alert: Alert, url: str, _: str | None) -> Sender:
    title, text = (html.escape(each, quote=False) for each in (alert.title, alert.text))
    color = _ASSET.color(_kind(alert))
    attachment: dict[str, Any] = {"text": text, "color": color, "ts": alert.at.timestamp(), "mrkdwn_in": []}
    message = {"username": "wap", "text": title, "attachments": [attachment], "unfurl_links": False, "mrkdwn": False}
    return _posting(json_request(url, message))


def _pagerduty(alert: Alert, key: str, endpoint: str | None) -> Sender:
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError
    action = "resolve" if alert.resolved else "trigger"
    event: dict[str, Any] = {"routing_key": key, "event_action": action, "dedup_key": alert.key[-_PAGERDUTY_KEY:]}
    if not alert.resolved:
        event["client"] = "wap"
        event["payload"] = {
            "summary": alert.title[:_PAGERDUTY_SUMMARY],
            "severity": alert.severity,
            "source": "wap",
            "component": alert.table,
            **({"group": alert.owner} if alert.owner else {}),
            "custom_details": {"evidence": "\n".join(alert.evidence), "commands": "\n".join(alert.commands)},
        }
    return _posting(json_request(endpoint or _PAGERDUTY, event, {"Authorization": f"Token token={key}"}))


def _webhook(alert: Alert, url: str, _: str | None) -> Sender:
    fields = {"title": alert.title, "message": alert.text, "type": _kind(alert).value, "alert": plain(asdict(alert))}
    return _posting(json_request(url, {"version": "1.0", "attachments": [], **fields}))


def _by_url(alert: Alert, url: str, _: str | None) -> Sender:
    if (plugin := Apprise.instantiate(url, asset=_ASSET)) is None:
        raise ValueError
    plugin.socket_connect_timeout = plugin.socket_read_timeout = TIMEOUT_SECONDS
    plugin.redirects = False  # a redirected POST becomes a GET, which would pass for a delivery
    return partial(_notify, plugin, alert)


def _notify(plugin: NotifyBase, alert: Alert) -> Answer | None:
    sent = Apprise(plugin, asset=_ASSET).notify(alert.text or alert.title, alert.title, _kind(alert), NotifyFormat.TEXT)
    return Answer(HTTPStatus.OK, "") if sent else None


def _email(alert: Alert, url: str, _: str | None) -> Sender:
    if not url.startswith(("mailto://", "mailtos://")):
        raise ValueError
    return _by_url(alert, f"{url}{'&' if '?' in url else '?'}format=text", None)


_SENDERS: dict[str, Callable[[Alert, str, str | None], Sender]] = {
    "slack": _slack,
    "pagerduty": _pagerduty,
    "email": _email,
    "webhook": _webhook,
    "apprise": _by_url,
}
