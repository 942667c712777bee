"""The sequence numbers that wap's Iceberg commits carry, and the outcomes that are read from them.

Iceberg has no transaction ids. A commit's summary has its number and, as snapshots expire, so has a table property.
"""

import json
from collections.abc import Mapping
from typing import Any

from pyiceberg.table.snapshots import Snapshot

from wap.adapters.tables.tags import numbered_tags
from wap.core.model.publication import CommitChanges, Publication

LAST_WRITER = "wap.writer"
_PREFIX, _LAST_COMMIT = "wap.", "wap.last-commit."


def tags_for(publication: Publication, changes: CommitChanges | None, writer: str) -> dict[str, str]:
    """Returns what a commit adds to its snapshot's summary. A fence has no `changes`."""
    tags = numbered_tags(publication, changes, writer)
    return {_PREFIX + name: tag for name, tag in tags.items()}


def tags_of(snapshot: Snapshot) -> dict[str, str]:
    stated = snapshot.summary.additional_properties if snapshot.summary else {}
    return {name.removeprefix(_PREFIX): tag for name, tag in stated.items() if name.startswith(_PREFIX)}


def properties_for(tags: Mapping[str, str], version: int, skipped: int) -> dict[str, str]:
    """Returns the table properties that record a commit with these tags as its ledger's last."""
    if (writer := tags.get(LAST_WRITER)) is None:
        return {}
    last = {"sequence": int(tags["wap.sequence"]), "publication": tags.get("wap.publication")}
    return {LAST_WRITER: writer, _LAST_COMMIT + writer: json.dumps(last | {"version": version, "skipped": skipped})}


def last_commit(properties: Mapping[str, str], writer: str) -> dict[str, Any]:
    """Returns the sequence number, the publication and the version of a ledger's last commit."""
    return dict(json.loads(properties.get(_LAST_COMMIT + writer, '{"sequence": 0}')))
