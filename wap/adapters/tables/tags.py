"""The tags by which a commit names its publication, in any table format."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from wap.core.model.batch import Mode, Part
from wap.core.model.publication import CommitChanges, Publication, Recovered


def commit_tags(publication: Publication, changes: CommitChanges | None) -> dict[str, str]:
    """Returns the tags that name a commit's publication and batch. A fence has no `changes`."""
    if changes is None:
        return {"fence": publication.id}
    tags = {"publication": publication.id, "batch": publication.batch, "mode": publication.mode.value}
    return tags | ({"sent": json.dumps(changes.note, separators=(",", ":"))} if changes.note else {})


def numbered_tags(publication: Publication, changes: CommitChanges | None, writer: str) -> dict[str, str]:
    """Returns the commit's tags, with its ledger and its sequence number."""
    return commit_tags(publication, changes) | {"writer": writer, "sequence": str(publication.sequence)}


def publication_tagged(tags: Mapping[str, Any], at: datetime) -> dict[Recovered, list[Part]]:
    if not {"publication", "mode"} <= tags.keys():
        return {}
    sent = json.loads(tags.get("sent", "{}"))
    named = (tags["publication"], tags["batch"], sent.get("identity", tags["batch"]))
    written_at = datetime.fromisoformat(sent["written_at"]) if "written_at" in sent else at
    found = Recovered(*named, Mode(tags["mode"]), sent.get("whole", False), at, written_at)
    return {found: [Part(*part) for part in sent.get("parts", ())]}
