"""Signs people in and out, and lets no one else through. It wraps the whole app, so a new route is guarded too."""

import hashlib
import re
import secrets
import time
from urllib.parse import parse_qsl, quote, unquote_plus

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wap.core.errors import UsageError
from wap.web.access import Access, Token, Visitor, is_name
from wap.web.links import Links
from wap.web.rendering import SERVER_POLICY, render

MAX_FORM_BYTES = 100_000
PROXY_SECRET = "X-Wap-Proxy-Secret"
_SESSION_SECONDS = 30 * 86_400
_COOKIE = re.compile(r"(?P<session>(?P<ends>[0-9]{1,12})-[0-9a-f]+)\.(?P<signature>[0-9a-f]+)")
_HEADERS = {
    "Content-Security-Policy": SERVER_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


async def _form_of(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_FORM_BYTES:
            raise UsageError(f"The form is over the limit of {MAX_FORM_BYTES:,} bytes. Shorten it.")
    return dict(parse_qsl(body.decode(errors="replace")))


class Guard:
    """Gives the app each request with the page's own path taken off, and its visitor, form and links as state."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access, self._links = app, access, Links(root=access.root)
        self._signed_out: set[str] = set()  # sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        path, root = scope["path"], self._access.root
        path = path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path  # a proxy may have done so
        scope = {**scope, "path": path.rstrip("/") or "/", "state": {"links": self._links}}
        answer = await self._answer(Request(scope, receive)) or self._app
        await answer(scope, receive, with_headers)

    async def _answer(self, request: Request) -> Response | None:
        """Returns None if the request may go on, and otherwise the response that signs in, signs out or refuses."""
        if request.method not in ("GET", "HEAD") and _is_cross_site(request):
            return PlainTextResponse("Another site sent this form. Send it from wap's own page.", 403)
        try:
            form = request.state.form = await _form_of(request) if request.method == "POST" else None
        except UsageError as error:
            return PlainTextResponse(str(error), 400)
        if form is not None and request.scope["path"] == "/sign-out":
            return self._sign_out(request)
        # The form for signing in is sent to the address that was opened, which is how it gets back there.
        offered = form["token"].strip() if form and "token" in form else request.query_params.get("token")
        for _, token in self._access.tokens:
            if offered and token.matches(offered):
                return self._sign_in(request, token)
        if not (form and "token" in form) and (visitor := self._visitor(request)):
            request.state.visitor = visitor
            return None
        shown = {"access": self._access, "was_wrong": offered is not None}
        return HTMLResponse(render("sign_in", **shown), 401, {"WWW-Authenticate": "Bearer"})

    def _visitor(self, request: Request) -> Visitor | None:
        access, proxy = self._access, self._access.proxy
        if proxy and proxy.secret.matches(request.headers.get(PROXY_SECRET, "")):
            # With two, the proxy has added its own to one that the client sent.
            names = [each.encode("latin-1").decode(errors="replace") for each in request.headers.getlist(proxy.header)]
            if len(names) == 1 and is_name(names[0]):
                return access.visitor(names[0], proxy)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        for name, token in access.tokens if scheme.lower() == "bearer" else ():
            if token.matches(bearer):
                return access.visitor(name)
        return access.visitor(session[1]) if (session := self._session(request)) else None

    def _session(self, request: Request) -> tuple[str, str | None] | None:
        """Returns the id of the request's session and whose it is, if it has one that stands."""
        found = _COOKIE.fullmatch(request.cookies.get(self._cookie_name(request), ""))
        if not found or int(found["ends"]) < time.time() or found["session"] in self._signed_out:
            return None
        own = (
            name for name, token in self._access.tokens if token.signed(found["session"]).matches(found["signature"])
        )
        return next(((found["session"], name) for name in own), None)

    def _sign_in(self, request: Request, token: Token) -> Response:
        response = RedirectResponse(self._access.root + _address(request), 303)
        session = f"{int(time.time()) + _SESSION_SECONDS}-{secrets.token_hex(8)}"
        self._set_cookie(request, response, f"{session}.{token.signed(session).secret}", _SESSION_SECONDS)
        return response

    def _sign_out(self, request: Request) -> Response:
        if session := self._session(request):
            self._signed_out.add(session[0])
        response = RedirectResponse(self._links.page(), 303)
        self._set_cookie(request, response, "", 0)
        return response

    def _set_cookie(self, request: Request, response: Response, value: str, seconds: int) -> None:
        is_https = request.headers.get("x-forwarded-proto", request.scope["scheme"]) == "https"
        name, path = self._cookie_name(request), self._access.root or "/"
        response.set_cookie(name, value, seconds, path=path, httponly=True, secure=is_https, samesite="lax")

    def _cookie_name(self, request: Request) -> str:
        """Returns a name for this address alone, as the servers on a host's ports share its cookies."""
        address = request.headers.get("host", "") + self._access.root
        return f"wap-{hashlib.sha256(address.encode()).hexdigest()[:8]}"


def _address(request: Request) -> str:
    """Returns the address that was asked for, within the page and without any token."""
    parts = request.scope["query_string"].decode("latin-1").split("&")
    query = "&".join(part for part in parts if part and unquote_plus(part.partition("=")[0]) != "token")
    path = "" if request.scope["path"] in ("/sign-in", "/sign-out") else request.scope["path"]
    return f"/{quote(path.lstrip('/'))}{'?' * bool(query)}{query}"  # browsers take two slashes for another site


def _is_cross_site(request: Request) -> bool:
    """Tells whether another site made a browser send this. Other clients send neither header, and borrow no login."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
