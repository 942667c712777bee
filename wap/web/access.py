"""Who may use the page, and who may decide on it, as the settings and the environment say."""

import hmac
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from wap.core.contract.page import ProxySettings
from wap.core.contract.project import SETTINGS, Layout
from wap.core.contract.variables import expand
from wap.core.errors import UsageError, did_you_mean

TOKEN_VARIABLE = "WAP_TOKEN"
LONGEST_NAME = 200
_SHORTEST_TOKEN = 16  # characters; guesses are not slowed, so it must be too long to guess
_EVERYONE = "*"


@dataclass(frozen=True)
class Token:
    secret: str
    is_generated: bool = False

    def __repr__(self) -> str:
        return "Token()"

    def matches(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self.secret.encode())

    def signed(self, text: str) -> "Token":
        """Derives a value for a cookie. Browsers send cookies to all of a host's ports, so none holds the secret."""
        return Token(hmac.new(self.secret.encode(), text.encode(errors="replace"), "sha256").hexdigest())


@dataclass(frozen=True)
class Proxy:
    header: str
    secret: Token
    sign_out: str | None


@dataclass(frozen=True)
class Visitor:
    name: str | None  # None for the shared token, whose holder types a name
    refusal: str | None  # why they may not decide
    proxy: Proxy | None = None  # that signed them in


@dataclass(frozen=True)
class Access:
    shared: Token | None
    people: Mapping[str, Token] = field(default_factory=dict)
    proxy: Proxy | None = None
    deciders: frozenset[str] = frozenset()  # in lower case
    root: str = ""  # the page's path, with no slash at its end
    read_only: bool = False

    @property
    def knows_people(self) -> bool:
        return bool(self.people or self.proxy)

    @property
    def tokens(self) -> list[tuple[str | None, Token]]:
        return [*self.people.items(), *([(None, self.shared)] if self.shared else [])]

    def visitor(self, name: str | None, proxy: Proxy | None = None) -> Visitor:
        refusal = None
        if self.read_only:
            refusal = "This page is read-only."
        elif name is None and self.knows_people:  # or one person could approve again under another name
            refusal = "The shared token only reads. Sign in as yourself to decide."
        elif name is not None and self.deciders.isdisjoint([_EVERYONE, name.casefold()]):
            refusal = f"{name} is not among the page's deciders, which {SETTINGS} lists."
        return Visitor(name, refusal, proxy)


def is_name(text: str) -> bool:
    return 0 < len(text) <= LONGEST_NAME and text.isprintable() and text == text.strip()


def access_of(layout: Layout, *, read_only: bool = False) -> Access:
    """Reads the settings. With no people, it makes a shared token, as other users can reach loopback too."""
    stated, file = layout.settings.page, layout.root / SETTINGS
    people = {
        name: _token(expand(token.get_secret_value(), file, layout.variables), f"{file}: the token of {name}")
        for name, token in stated.people.items()
    }
    proxy = _proxy(stated.proxy, layout) if stated.proxy else None
    shared = _token(secret, TOKEN_VARIABLE) if (secret := os.environ.get(TOKEN_VARIABLE)) else None
    if not (shared or people or proxy):
        shared = Token(secrets.token_urlsafe(24), is_generated=True)
    names = {name.casefold() for name in people}
    if len(names) < len(people) or not all(map(is_name, people)):
        raise UsageError(f"{file}: give each of page.people a name of their own, of up to {LONGEST_NAME} characters.")
    tokens = [each.secret for each in (*people.values(), shared, proxy and proxy.secret) if each]
    if len(set(tokens)) < len(tokens):
        raise UsageError(f"{file}: two of the page's tokens are the same, counting {TOKEN_VARIABLE}. Make a new one.")
    for name in () if proxy else stated.deciders or ():
        if name.casefold() not in names and not (people and name == _EVERYONE):
            advice = did_you_mean(name, people) or " Give them a token under page.people."
            raise UsageError(f"{file}: page.deciders names {name}, who cannot sign in.{advice}")
    deciders = frozenset(names if stated.deciders is None else map(str.casefold, stated.deciders))
    root = expand(stated.path, file, layout.variables).removesuffix("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", root, re.ASCII):
        raise UsageError(f"{file}: page.path is no path. Write it as /wap, with letters, digits, - and _.")
    return Access(shared, people, proxy, deciders, root, read_only)


def _proxy(stated: ProxySettings, layout: Layout) -> Proxy:
    file = layout.root / SETTINGS
    texts = (stated.header, stated.secret.get_secret_value(), stated.sign_out or "")
    header, secret, sign_out = (expand(text, file, layout.variables) for text in texts)
    if not re.fullmatch(r"[A-Za-z0-9_-]+", header):
        raise UsageError(f"{file}: page.proxy.header is no header's name. Write it as X-Forwarded-User.")
    if sign_out and not sign_out.startswith(("/", "https://", "http://")):
        raise UsageError(f"{file}: page.proxy.sign_out is no address. Start it with / or https://.")
    return Proxy(header, _token(secret, f"{file}: page.proxy.secret"), sign_out or None)


def _token(secret: str, what: str) -> Token:
    if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", secret):
        raise UsageError(
            f"{what} needs {_SHORTEST_TOKEN} or more ASCII characters, and no space. "
            "Make one with: openssl rand -hex 24"
        )
    return Token(secret)
