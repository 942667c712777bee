"""Posts JSON to an address exactly as it is written."""

import base64
import json
import os
import ssl
import string
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import certifi

_ANSWER_BYTES = 65_536  # that are read; a verdict is far shorter


@dataclass(frozen=True)
class Answer:
    status: int
    body: str


def json_request(url: str, payload: Any, headers: Mapping[str, str] | None = None) -> urllib.request.Request:
    """Builds a POST, or raises ValueError for an address that is not one of HTTP.

    requests and urllib3 respell a query's escapes, which breaks a signature, so this uses the standard library.
    """
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError
    sent = {"User-Agent": "wap", "Content-Type": "application/json", **(headers or {})}
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        sent["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    # Only what cannot be sent at all is escaped: blanks, and characters beyond ASCII.
    target = quote(url.partition("//")[2].removeprefix(parts.netloc), safe=string.punctuation)
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{target.removeprefix('/')}"
    return urllib.request.Request(address, json.dumps(payload).encode(), sent)


def post(request: urllib.request.Request, timeout: float) -> Answer | None:
    """Returns the answer, or None if none came. It follows no redirect, whose GET would pass for a delivery."""
    try:
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler(context=_ssl_context() if request.type == "https" else None))
        opener.add_handler(urllib.request.UnknownHandler())
        with opener.open(request, timeout=timeout) as response:
            return Answer(response.status, response.read(_ANSWER_BYTES).decode(errors="replace"))
    except (OSError, ValueError, HTTPException):  # their words can quote the address, which is a secret
        return None


def _ssl_context() -> ssl.SSLContext:
    """Trusts the same authorities as requests, through which the other receivers go."""
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or certifi.where()
    if Path(bundle).is_dir():
        return ssl.create_default_context(capath=bundle)
    return ssl.create_default_context(cafile=bundle)
