"""Turns an Open Data Contract Standard 3 file into contracts and suites, and names all that it cannot carry over."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wap.core.contract.project import CONTRACTS, SUITE_FOLDERS, Layout, check_table_name
from wap.core.errors import UsageError, did_you_mean
from wap.core.location import Location, is_uri, overlap
from wap.features.onboarding.odcs.columns import carry_columns, read_columns
from wap.features.onboarding.odcs.draft import Draft, Vet, draft_files
from wap.features.onboarding.odcs.fields import Note, Part, Uncarried, leftovers
from wap.features.onboarding.odcs.quality import carry_quality
from wap.features.onboarding.odcs.relationships import carry_relationships


@dataclass(frozen=True)
class Import:
    files: dict[Path, str]
    not_carried: list[Note]
    shifts: list[Note]


def convert(document: Any, source: Path, layout: Layout, vet: Vet, only: str | None) -> Import:
    """Returns the files for each schema object of the document, or for the one named `only`."""
    _require_odcs_3(document, source)
    root = Part(document)
    root.take("apiVersion", "kind")
    drafts = [_draft(part, vet) for part in root.parts("schema")]
    chosen = _chosen(drafts, only, source)
    for draft in chosen:
        carry_columns(draft)
        carry_quality(draft)
    carry_relationships(chosen, drafts, layout.table_names())
    for server in root.parts("servers"):
        with server.carrying(quoting=False):
            chosen[0].contract["location"] = _location(server, root, chosen[0], layout)
    for promise in root.parts("slaProperties"):
        promise.decline("wap does not check service levels")
    files = {}
    for draft in chosen:
        others = [other.part for other in drafts if other is not draft]
        files.update(draft_files(draft, source.name, leftovers(root, without=others)))
    return Import(files, leftovers(root), [shift for draft in chosen for shift in draft.shifts])


def _require_odcs_3(document: Any, source: Path) -> None:
    fields = document if isinstance(document, dict) else {}
    version = str(fields.get("apiVersion"))
    if "dataContractSpecification" in fields:
        raise UsageError(f"{source} follows the Data Contract Specification, not ODCS. Export it as ODCS 3 first.")
    if "dataset" in fields or re.match(r"v?2\.", version):
        raise UsageError(f"{source} is an ODCS 2 file, and wap reads ODCS 3. Move it to version 3 first.")
    if fields.get("kind") != "DataContract" or not re.match(r"v?3\.", version):
        raise UsageError(
            f"{source} is not an Open Data Contract Standard 3 file, which has `kind: DataContract` and an "
            "apiVersion such as v3.1.0. Check the path."
        )


def _draft(part: Part, vet: Vet) -> Draft:
    try:
        stated = part.physical_name()
    except Uncarried as error:
        raise UsageError(f"{part.path} cannot become a table: {error}. Mend the file.") from None
    draft = Draft(part, re.sub(r"[^\w-]", "_", stated).strip("_-") or stated, read_columns(part), vet)
    check_table_name(draft.table)
    if draft.table != stated:
        draft.shift(part, f"the table is named {draft.table}, as its name is also a file's")
    return draft


def _chosen(drafts: list[Draft], only: str | None, source: Path) -> list[Draft]:
    if not drafts:
        raise UsageError(f"{source} lists no object under schema, so it describes no table. Add one.")
    chosen = [draft for draft in drafts if only is None or only in draft.names]
    tables = [draft.table for draft in drafts]
    if not chosen:
        advice = did_you_mean(str(only), tables) or f" It has {', '.join(tables)}."
        raise UsageError(f"{source} has no schema object named {only}.{advice}")
    for draft in drafts:
        if draft not in chosen:
            draft.part.decline("--table picks another object", quoting=False)
        elif sum(other.table.lower() == draft.table.lower() for other in chosen) > 1:
            raise UsageError(f"Two objects in {source} would be the table {draft.table}. Give one a physicalName.")
    return chosen


def _location(server: Part, root: Part, draft: Draft, layout: Layout) -> str:
    """Returns a server's path as the table's location. It is strict, as wap writes where a stranger's file says."""
    path = server.get("path", str)
    if not path or (server.get("type", str), server.get("format", str, "").lower()) != ("local", "delta"):
        raise Uncarried("only a local server in the delta format can be a location")
    if len(root.parts("servers")) > 1 or len(root.parts("schema")) > 1:
        raise Uncarried("with several servers or objects, it is not clear which table lives there")
    if not re.fullmatch(r"(\./)?(\w[\w .=-]*/?)++", path) or not _is_free(layout, draft.table, path):
        raise Uncarried("its path is not a free folder or a Delta table inside the project. Set location yourself")
    server.take("type", "format", "path", "server")
    draft.shift(server, f"wap publishes the table at {path}, from the project's folder")
    return str(path)


def _is_free(layout: Layout, table: str, path: str) -> bool:
    """Tells whether a table may be published at a path inside the project."""
    if is_uri(path):
        return False
    place = (layout.root / path).resolve()
    used: list[Location] = [layout.root / folder for folder in (CONTRACTS, "conf", *SUITE_FOLDERS)]
    used += [layout.location(other, layout.contract(other)) for other in layout.table_names() if other != table]
    used += [] if place == layout.warehouse / table else [layout.warehouse]
    if any(overlap(place, other) for other in used) or not place.is_relative_to(layout.root):
        return False
    return not place.exists() or (place / "_delta_log").is_dir()
