"""The settings in conf/wap.yml that say where the web page is served, and how it knows people."""

from pydantic import Field, SecretStr

from wap.core.contract.documents import Document, Names


class ProxySettings(Document):
    """A proxy that signs people in, and tells the page who they are."""

    header: str  # that has the person's name
    secret: SecretStr  # which the proxy sends too, as anyone who can reach the page could send the header
    sign_out: str | None = None  # the address at which the proxy signs a person out


class PageSettings(Document):
    path: str = "/"  # under which a proxy serves it
    people: dict[str, SecretStr] = Field(default_factory=dict)  # each person's token, by name
    proxy: ProxySettings | None = None
    deciders: Names | None = None  # by default, those under `people`
