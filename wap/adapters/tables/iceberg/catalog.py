"""One table in an Iceberg catalog: loads it, creates it and commits to it, and sorts the catalog's errors."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pyiceberg import exceptions as errors
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.update import TableRequirement, TableUpdate
from sqlalchemy.exc import OperationalError

from wap.core.contract.layers import leaves
from wap.core.contract.model import name_parts
from wap.core.contract.project import SETTINGS, Layout
from wap.core.errors import PermanentError, ServiceError, UsageError, WapError, as_wap_error
from wap.core.location import S3, Location, ObjectPath, S3Settings, beside, is_uri

_SECRET_KEYS = re.compile(r"secret|token|password|credential|key|authorization", re.IGNORECASE)
_PASSWORD = re.compile(r"://[^/:@]*:([^/]*)@|[?&]password=([^&]*)")
_RELATIVE_SQLITE = re.compile(r"(sqlite[+\w]*:///)(?![/:]|file:)(.+)")
_DENIED = (errors.UnauthorizedError, errors.ForbiddenError, errors.OAuthError, errors.AuthorizationExpiredError)
_DOWN = (errors.ServerError, errors.ServiceUnavailableError, errors.CommitStateUnknownException, OperationalError)


class CatalogTable:
    """`name` is as a contract has it: the catalog, the namespace, and the table."""

    def __init__(self, layout: Layout, name: str) -> None:
        self._layout, self._name = layout, name
        self._catalog_name, *rest = name_parts(name)
        if len(rest) < 2:
            raise UsageError(f"{name} names no namespace. Write table as {self._catalog_name}.NAMESPACE.TABLE.")
        self._identifier = tuple(rest)

    def __str__(self) -> str:
        return self._name

    def load(self) -> Table | None:
        with self.errors(), suppress(errors.NoSuchTableError, errors.NoSuchNamespaceError):
            return self._catalog.load_table(self._identifier)
        return None

    def create(self, schema: Schema, spec: PartitionSpec) -> Table | None:
        """Creates it with no rows, and its namespace too. Returns None where another writer got in first."""
        with self.errors():
            try:
                if not self._catalog.namespace_exists(self._identifier[:-1]):
                    self._catalog.create_namespace(self._identifier[:-1])
            except Exception:
                if not self._catalog.namespace_exists(self._identifier[:-1]):  # a SQL catalog has no error for a race
                    raise
            with suppress(errors.TableAlreadyExistsError):
                return self._catalog.create_table(
                    self._identifier, schema, None, spec, properties={"format-version": 2}
                )
        return None

    def commit(self, base: Table, requirements: Sequence[TableRequirement], updates: Sequence[TableUpdate]) -> bool:
        """Applies the updates at once. Returns False if they surely have not landed, as the table has moved on."""
        with self.errors():
            try:
                done = self._catalog.commit_table(base, tuple(requirements), tuple(updates))
            except errors.CommitFailedException:
                return False
            except (ValueError, errors.BadRequestError):  # also said of a sequence number that a branch has taken
                if self.is_latest(base):
                    raise
                return False
        if base.properties.get("write.metadata.delete-after-commit.enabled", "").lower() == "true":
            before, kept = ({each.metadata_file for each in m.metadata_log} for m in (base.metadata, done.metadata))
            for path in before - kept:
                with suppress(OSError):
                    base.io.delete(path)
        return True

    def is_latest(self, table: Table) -> bool:
        return (latest := self.load()) is not None and latest.metadata_location == table.metadata_location

    def locate(self, table: Table, uri: str) -> Location:
        """Returns the place that the table's metadata names. Iceberg escapes nothing in it."""
        if not is_uri(uri) or uri.startswith("file:"):
            return Path(re.sub(r"^file:(//)?", "", uri)).absolute()
        root = self._layout.locate("/".join(uri.split("/")[:3]))
        place = beside(root, uri)
        assert isinstance(place, ObjectPath)
        names = ("endpoint", "region", "access-key-id", "secret-access-key", "session-token")
        # The catalog's settings for S3, which it may have handed out for this table, come before the project's.
        stated = {name.replace("-", "_"): table.io.properties.get(f"s3.{name}") for name in names}
        if place.service == S3 and isinstance(place.access, S3Settings):
            has_keys = bool(stated["access_key_id"])
            own = {name: value for name, value in stated.items() if value or (has_keys and name == "session_token")}
            return replace(place, access=replace(place.access, **own))
        return place

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except WapError:
            raise
        except Exception as error:  # each kind of catalog raises those of its own client
            raise self._classify(error) from None

    def _classify(self, error: Exception) -> WapError:
        reason = self._without_secrets(next(iter(str(error).splitlines()), "") or type(error).__name__).rstrip(".")
        advice = f"catalogs.{self._catalog_name} in {SETTINGS}"
        is_outage = isinstance(error, OSError) and isinstance(as_wap_error(error), ServiceError)
        if isinstance(error, _DENIED) or "authentication failed" in reason:
            return PermanentError(f"{self} is closed to this user: {reason}. Check the keys under {advice}.")
        if isinstance(error, errors.NotInstalledError | ImportError):
            return UsageError(f"PyIceberg lacks a package for the catalog of {self}: {reason}.")
        if is_outage or isinstance(error, _DOWN) or re.search(r"Connection|Timeout|Transport", type(error).__name__):
            return ServiceError(f"{self} cannot be reached: {reason}. Check its catalog and storage, and try again.")
        return PermanentError(f"{self} cannot be used: {reason}. Check the table, and {advice}.")

    def _without_secrets(self, text: str) -> str:
        for place, value in leaves(self._settings):
            passwords = (part for found in _PASSWORD.findall(str(value)) for part in found)
            for secret in filter(None, str(value).split(":") if _SECRET_KEYS.search(str(place)) else passwords):
                text = text.replace(secret, "[secret]")
        return text

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """PyIceberg's settings, which are all text. A relative path starts from the project, as wap's others do."""
        stated, root = dict(_as_text(self._layout.catalog_settings(self._catalog_name))), self._layout.root
        if found := _RELATIVE_SQLITE.fullmatch(uri := stated.get("uri", "")):
            stated["uri"] = f"{found[1]}{root / found[2]}"
        if uri.startswith(("sqlite", "postgresql")) and not is_uri(stated.get("warehouse", "file:")):
            stated["warehouse"] = f"file://{root / stated['warehouse']}"
        return stated

    @property
    def _catalog(self) -> Catalog:
        return _loaded(self._catalog_name, json.dumps(self._settings), os.getpid())


def _as_text(stated: Any) -> Any:
    if isinstance(stated, dict):
        return {name: _as_text(value) for name, value in stated.items() if value is not None}
    return str(stated).lower() if isinstance(stated, bool) else str(stated)


@lru_cache(maxsize=16)
def _loaded(name: str, settings: str, _process: int) -> Catalog:
    """Caches a catalog, as it signs in when it is made. A forked process gets a new one."""
    return load_catalog(name, **json.loads(settings))
