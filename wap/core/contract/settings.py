"""A project's settings, as `conf/wap.yml` states them, and its environments."""

from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, model_validator

from wap.core.contract.documents import Document, Names, keys_of, read_text, refusal
from wap.core.contract.durations import Duration
from wap.core.contract.environments import require_own_ledger
from wap.core.contract.layers import Layer, Layered
from wap.core.contract.model import Contract
from wap.core.contract.page import PageSettings
from wap.core.contract.receivers import LINEAGE, SERVICES, LineageSettings, Route
from wap.core.errors import UsageError, did_you_mean

ENV_VARIABLE = "WAP_ENV"


class AzureStorage(Document):
    endpoint: str | None = None
    account_name: str | None = None
    account_key: SecretStr | None = None
    sas_token: SecretStr | None = None
    token: SecretStr | None = None
    tenant_id: str | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None


class GcsStorage(Document):
    endpoint: str | None = None
    credentials_file: str | None = None


class StorageSettings(Document):
    """The settings for S3, and those for the other clouds. What they leave out comes from the environment."""

    endpoint: str | None = None
    region: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None
    kms_key_id: str | None = None
    azure: AzureStorage = AzureStorage()
    gcs: GcsStorage = GcsStorage()


class CatalogSettings(Document):
    iceberg: dict[str, Any] = Field(repr=False)  # PyIceberg's own settings, which may hold secrets


class Settings(Layered):
    # Places and secrets are filled in on use, so that a test needs none of production's.
    unfilled = (
        *("warehouse", "staging", "ledger", "engine", "storage", "openlineage", "page", "defaults", "environments"),
        "catalogs",
        *(f"alerts.*.{name}" for name in (*SERVICES, "endpoint")),
    )

    warehouse: str = "warehouse"
    staging: str | None = None  # a schema, for the batches of the tables that a catalog names
    ledger: str | None = None
    engine: str = "embedded"
    plugins: Names = ()
    storage: StorageSettings = StorageSettings()
    catalogs: dict[str, CatalogSettings] = Field(default_factory=dict)
    retention: Duration = timedelta(days=30)  # long enough to notice a bad month-end, and roll it back
    alerts: dict[str, Route] = Field(default_factory=dict)
    openlineage: LineageSettings | None = None
    page: PageSettings = PageSettings()
    defaults: dict[str, Any] | None = None  # contract keys for every table
    environments: dict[str, dict[str, Any] | None] | None = Field(default=None, repr=False)  # they may hold secrets

    @model_validator(mode="after")
    def _receivers_have_own_names(self) -> Self:
        if self.openlineage and LINEAGE in self.alerts:
            raise ValueError(f"{LINEAGE} names the receiver of lineage. Give the one under alerts another name")
        return self


def settings_layers(path: Path, env: str | None) -> list[Layer]:
    """Returns the settings file, and then the part of it for the environment."""
    base = Layer.parse(path, read_text(path) if path.is_file() else "")
    if env is None:
        return [base]
    environments = base.part("environments")
    if env not in environments.content:
        known = list(map(str, environments.content))
        advice = f" It has {', '.join(known)}." if known else f" Add it there, or leave out --env and {ENV_VARIABLE}."
        raise UsageError(f"{path} has no environment {env!r} under environments.{did_you_mean(env, known) or advice}")
    if "environments" in (own := environments.part(env)).content:
        raise refusal([f"{own.origin('environments')}: an environment cannot have environments of its own."])
    require_own_ledger(base, own)
    return [base, own]


def default_layers(settings: list[Layer]) -> list[Layer]:
    """Returns the `defaults` of each layer of the settings that has some."""
    found, known = [layer.part("defaults") for layer in settings], keys_of(Contract)
    for layer, key in ((each, key) for each in found for key in each.content):
        if key == "extends":
            raise refusal([f"{layer.origin(key)}: defaults cannot extend a file. State its keys here."])
        if key not in known:
            raise refusal([f"{layer.origin(key)}: unknown key defaults.{key}.{did_you_mean(str(key), known)}"])
    return [layer for layer in found if layer.content]
