"""Checks the symlink manifests by which Athena and Presto read a table."""

from collections.abc import Iterable
from urllib.parse import unquote

from wap.adapters.tables.delta.log import of_kind, read_commit
from wap.adapters.tables.delta.properties import MANIFESTS
from wap.adapters.tables.delta.snapshot import DeltaSnapshot

_FOLDER = "_symlink_format_manifest"


def has_stale_manifests(table: DeltaSnapshot, version: int | None) -> bool:
    """Tells whether the manifests lack a file that this commit added, or have one that it removed.

    Spark writes them after its commit, so it can be killed in between.
    """
    if version is None or not table.properties.is_on(MANIFESTS):
        return False
    commit, folder = read_commit(table.location, version) or [], table.location / _FOLDER
    live = _names(map(unquote, table.adds["path"].to_pylist()))
    added, removed = (_names(unquote(each["path"]) for each in of_kind(commit, kind)) for kind in ("add", "remove"))
    manifests = [folder / file.path for file in table.store.files(folder) if file.path.split("/")[-1] == "manifest"]
    listed = _names(line for path in manifests for line in (table.store.read(path) or b"").decode().splitlines())
    return bool(((added & live) - listed) or ((removed & listed) - live))


def _names(paths: Iterable[str]) -> set[str]:
    return {path.rpartition("/")[2] for path in paths}
