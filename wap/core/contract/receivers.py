"""The settings in conf/wap.yml that say where alerts and lineage go."""

from typing import Literal, Self, get_args

from pydantic import Field, SecretStr, model_validator

from wap.core.contract.documents import Document, Names

Severity = Literal["info", "warning", "error", "critical"]
SERVICES = ("slack", "pagerduty", "email", "webhook", "apprise")
LINEAGE = "openlineage"  # the name of the receiver of lineage


class LineageSettings(Document):
    url: SecretStr
    api_key: SecretStr | None = None
    namespace: str = Field("wap", min_length=1)  # of the jobs


class Route(Document):
    slack: SecretStr | None = None  # an incoming webhook's URL
    pagerduty: SecretStr | None = None  # an integration key
    email: SecretStr | None = None  # a mailto:// or mailtos:// URL
    webhook: SecretStr | None = None
    apprise: SecretStr | None = None  # any other service, by its Apprise URL
    endpoint: str | None = None  # PagerDuty's, for another region or a relay
    owners: Names = ()  # by default, every table
    severity: Severity = "error"  # and above

    @model_validator(mode="after")
    def _one_service(self) -> Self:
        if sum(getattr(self, name) is not None for name in SERVICES) != 1:
            raise ValueError(f"give it exactly one of {', '.join(SERVICES)}")
        if not any(getattr(self, name) for name in SERVICES):
            raise ValueError("its address is empty")
        if self.endpoint and not self.pagerduty:
            raise ValueError("endpoint goes only with pagerduty. The other services take a whole URL")
        return self

    @property
    def service(self) -> tuple[str, str]:
        """The service's name, and its address as stated."""
        return next((name, secret.get_secret_value()) for name in SERVICES if (secret := getattr(self, name)))

    def serves(self, owner: str | None) -> bool:
        return not self.owners or (owner or "").lower() in map(str.lower, self.owners)

    def takes(self, severity: Severity) -> bool:
        return get_args(Severity).index(severity) >= get_args(Severity).index(self.severity)
