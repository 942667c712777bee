"""Hands an alert to Apprise, in the shape that its service takes."""

import html
import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from apprise import Apprise, AppriseAsset, LogCapture, NotifyFormat, NotifyType
from apprise.plugins import pagerduty
from apprise.plugins.base import NotifyBase
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.slack import NotifySlack

from wap.errors import ServiceError, UsageError
from wap.receivers.alerts import Alert
from wap.receivers.delivery import TIMEOUT_SECONDS
from wap.verdict.report import plain

_ASSET = AppriseAsset(app_id="wap", app_desc="wap", app_url="", image_url_mask="", image_url_logo="", async_mode=False)
_TYPES = {"info": NotifyType.INFO, "warning": NotifyType.WARNING}
Sending = tuple[NotifyBase | None, str, str]  # the service, the title and the body


def send(alert: Alert, receiver: str, service: str, address: str, endpoint: str | None) -> None:
    kind = NotifyType.SUCCESS if alert.resolved else _TYPES.get(alert.severity, NotifyType.FAILURE)
    with _own_log() as log:
        try:
            plugin, title, body = _SHAPES[service](alert, address.strip(), endpoint)
        except (TypeError, ValueError):
            plugin = None
        if plugin is None:
            raise UsageError(f"The {service} address of the receiver {receiver} is not valid. Mend it in conf/wap.yml.")
        plugin.socket_connect_timeout = plugin.socket_read_timeout = TIMEOUT_SECONDS
        plugin.redirects = False  # a redirected POST becomes a GET, which would pass for a delivery
        if not _in_time(lambda: bool(Apprise(plugin, asset=_ASSET).notify(body, title, kind, NotifyFormat.TEXT))):
            status = re.search(r"error=(\d+)", log.getvalue())
            why = f"answered with the status {status[1]}" if status else "could not be reached, or refused the alert"
            raise ServiceError(f"The receiver {receiver} {why}. Check it, and its address in conf/wap.yml.")


def _in_time(sending: Callable[[], bool]) -> bool:
    """A socket's timeout does not end an answer that comes a byte at a time."""
    sent: list[bool] = []
    thread = threading.Thread(target=lambda: sent.append(sending()), daemon=True)
    thread.start()
    thread.join(2 * TIMEOUT_SECONDS)
    return any(sent)


@contextmanager
def _own_log() -> Iterator[Any]:
    """Apprise's can quote an address, which is a secret."""
    logger = logging.getLogger("apprise")
    before, logger.propagate = logger.propagate, False
    try:
        with LogCapture(level=logging.WARNING) as log:
            yield log
    finally:
        logger.propagate = before


def _http(url: str) -> str:
    if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError
    return url


def _slack(alert: Alert, url: str, _: str | None) -> Sending:
    class AtAnyHost(NotifySlack):  # such as a relay, or Mattermost
        def _send(self, url: str, payload: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
            preview = {"text": html.escape(alert.title, quote=False), "unfurl_links": False, "mrkdwn": False}
            payload["attachments"][0] |= {"title": "", "text": html.escape(alert.text, quote=False), "mrkdwn_in": []}
            return super()._send(address, payload | preview, *args, **kwargs)

    address = _http(url)
    return AtAnyHost(token_a="T", token_b="B", token_c="C", include_footer=False, asset=_ASSET), "", alert.title


def _pagerduty(alert: Alert, key: str, endpoint: str | None) -> Sending:
    plugin = pagerduty.NotifyPagerDuty(
        apikey=key,
        integrationkey=key,
        source="wap",
        component=alert.table,
        group=alert.owner,
        details={"evidence": "\n".join(alert.evidence), "commands": "\n".join(alert.commands)},
        severity=alert.severity,
        action="resolve" if alert.resolved else "trigger",
        dedup=alert.key[-255:],  # PagerDuty's limit
        include_image=False,
        asset=_ASSET,
    )
    if endpoint:  # Apprise knows an address only as a region's
        pagerduty.PAGERDUTY_API_LOOKUP[endpoint] = plugin.region_name = _http(endpoint)
    return plugin, "", alert.title[: plugin.body_maxlen]


def _webhook(alert: Alert, url: str, _: str | None) -> Sending:
    parts = urlsplit(_http(url))
    plugin = NotifyJSON(
        secure=parts.scheme == "https",
        host=f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname,
        port=parts.port,
        user=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
        fullpath=parts.path,
        params=dict(parse_qsl(parts.query)),
        payload={"alert": plain(asdict(alert))},
        asset=_ASSET,
    )
    return plugin, alert.title, alert.text


def _by_url(alert: Alert, url: str, _: str | None) -> Sending:
    return Apprise.instantiate(url, asset=_ASSET), alert.title, alert.text


def _email(alert: Alert, url: str, _: str | None) -> Sending:
    if not url.startswith(("mailto://", "mailtos://")):
        raise ValueError
    return _by_url(alert, f"{url}{'&' if '?' in url else '?'}format=text", None)


_SHAPES: dict[str, Callable[[Alert, str, str | None], Sending]] = {
    "slack": _slack,
    "pagerduty": _pagerduty,
    "email": _email,
    "webhook": _webhook,
    "apprise": _by_url,
}
