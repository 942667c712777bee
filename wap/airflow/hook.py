"""Opens a project from an Airflow connection."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException
from airflow.sdk.log import mask_secret

import wap
from wap.core.errors import did_you_mean

Folder = str | os.PathLike[str] | None
_FIELDS = ("project", "engine", "env", "secrets")


class WapHook(BaseHook):
    """Opens a project. `project` and `engine` override the connection's, and `project` alone needs no connection."""

    conn_name_attr = "wap_conn_id"
    default_conn_name = "wap_default"
    conn_type = "wap"
    hook_name = "wap"

    def __init__(self, wap_conn_id: str | None = None, *, project: Folder = None, engine: str | None = None) -> None:
        super().__init__()
        self.wap_conn_id = wap_conn_id or (None if project else self.default_conn_name)
        self.project, self.engine = project, engine

    def get_conn(self) -> "wap.Project":
        fields = self._fields() if self.wap_conn_id else {}
        if not (folder := self.project or fields.get("project")):
            raise wap.UsageError(f"The connection {self.wap_conn_id} names no folder. Give it the field project.")
        engine = self.engine or fields.get("engine")
        return wap.open(folder, engine=engine, env=fields.get("env"), variables=fields.get("secrets"))

    def table(self, name: str) -> "wap.Table":
        return self.get_conn().table(name)

    def test_connection(self) -> tuple[bool, str]:
        try:
            project = self.get_conn()
            for name in (names := project.table_names()):
                project.table(name).changes(limit=1)
        except wap.WapError as error:
            return False, str(error)
        return True, f"Tables in {project.root}: {', '.join(names) or 'none'}"

    def _fields(self) -> dict[str, Any]:
        name = str(self.wap_conn_id)
        try:
            fields = self.get_connection(name).extra_dejson
        except AirflowNotFoundException:
            raise wap.UsageError(
                f"Airflow has no connection {name}. Add one of the type wap, or give the task a project folder."
            ) from None
        if not isinstance(fields, dict):
            raise wap.UsageError(f"The extra of the connection {name} is not a JSON object. Write it as one.")
        fields = {field: value for field, value in fields.items() if value}  # the form saves its empty fields
        for field, value in fields.items():
            if field not in _FIELDS:
                advice = did_you_mean(field, _FIELDS) or f" Its fields are {', '.join(_FIELDS)}."
                raise wap.UsageError(f"The connection {name} has the unknown field {field}.{advice}")
            if field != "secrets" and not isinstance(value, str):
                raise wap.UsageError(f"The {field} of the connection {name} is not text. Put it in quotes.")
        secrets = fields.get("secrets", {})
        if not isinstance(secrets, dict) or not all(isinstance(value, str) for value in secrets.values()):
            raise wap.UsageError(f'Write the secrets of the connection {name} as {{"NAME": "text"}}.')
        for secret in secrets.values():
            _mask(secret)
        return fields


def _mask(secret: str) -> None:
    mask_secret(secret)
    with suppress(ValueError):  # it is no URL
        if password := urlsplit(secret).password:
            mask_secret([password, unquote(password)])


@contextmanager
def no_futile_retries() -> Iterator[None]:
    """Fails the task for good on a refusal or a held partition, which a retry would only repeat."""
    try:
        yield
    except wap.WapError as error:
        if error.exit_status == wap.ServiceError.exit_status:
            raise
        raise AirflowFailException(str(error)) from None
