"""Decides who may see the page. It wraps the whole app, so a new route is guarded too."""

import hmac
import os
import re
import secrets
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wap.core.errors import UsageError
from wap.web.rendering import SERVER_POLICY, render

TOKEN_VARIABLE = "WAP_TOKEN"
MAX_FORM_BYTES = 100_000
_SHORTEST_TOKEN = 16  # characters; guesses are not slowed, so it must be too long to guess
_COOKIE_SECONDS = 30 * 86_400
_HEADERS = {
    "Content-Security-Policy": SERVER_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Token:
    secret: str
    is_generated: bool = False

    def __repr__(self) -> str:
        return "Token()"

    def signed(self, purpose: str) -> str:
        """Derives a value for a cookie. Browsers send cookies to all of a host's ports, so none holds the secret."""
        return hmac.new(self.secret.encode(), purpose.encode(), "sha256").hexdigest()


def page_token() -> Token:
    """Returns the token in the environment, or a new one. Loopback needs one too, as other users can reach it."""
    if stated := os.environ.get(TOKEN_VARIABLE):
        if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", stated):
            raise UsageError(
                f"{TOKEN_VARIABLE} needs {_SHORTEST_TOKEN} or more ASCII characters, and no space. "
                "Make one with: openssl rand -hex 24"
            )
        return Token(stated)
    return Token(secrets.token_urlsafe(24), is_generated=True)


async def form_of(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_FORM_BYTES:
            raise UsageError(f"The form is over the limit of {MAX_FORM_BYTES:,} bytes. Shorten it.")
    return dict(parse_qsl(body.decode(errors="replace")))


class Guard:
    def __init__(self, app: ASGIApp, token: Token) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = await _authenticate(Request(scope, receive), self._token) or self._app
        await answer(scope, receive, with_headers)


def _is_cross_site(request: Request) -> bool:
    """Tells whether another site made a browser send this. Other clients send neither header, and borrow no login."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


async def _authenticate(request: Request, token: Token) -> Response | None:
    """Returns None if the request may go on, and otherwise the response that signs the user in or refuses."""
    if request.method not in ("GET", "HEAD") and _is_cross_site(request):
        return PlainTextResponse("Another site sent this form. Send it from wap's own page.", 403)
    name, value = f"wap-{token.signed('name')[:8]}", token.signed("cookie")
    offered = request.query_params.get("token")
    if request.method == "POST" and request.scope["path"] == "/sign-in":
        try:
            offered = (await form_of(request)).get("token", "").strip()
        except UsageError as error:
            return PlainTextResponse(str(error), 413)
    if offered is not None and _equal(offered, token.secret):
        response = RedirectResponse("/", 303)  # which also takes the token out of the address bar
        is_https = request.headers.get("x-forwarded-proto", request.scope["scheme"]) == "https"
        response.set_cookie(name, value, _COOKIE_SECONDS, httponly=True, secure=is_https, samesite="lax")
        return response
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    if (scheme.lower() == "bearer" and _equal(bearer, token.secret)) or _equal(request.cookies.get(name, ""), value):
        return None
    return HTMLResponse(render("sign_in", was_wrong=offered is not None), 401, {"WWW-Authenticate": "Bearer"})


def _equal(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode())
