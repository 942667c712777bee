"""A draft as the text of its files, and where in a project its table may go."""

import io
import json
from pathlib import Path

from ruamel.yaml import YAML

from wap.core.contract.documents import parse_document
from wap.core.contract.model import Contract
from wap.core.contract.project import CONTRACTS, SUITE_FOLDERS, Layout
from wap.core.location import Location, is_uri, overlap
from wap.core.printable import printable
from wap.features.onboarding.odcs.draft import Draft
from wap.features.onboarding.odcs.fields import Note, report_lines

_ORDER = ("location", "partition_by", "columns", "key", "suites", "rules", "references", "sensitive")
_LINE_CHARACTERS = 2**30  # a folded line of SQL is hard to read and to edit


def draft_files(draft: Draft, source: str, not_carried: list[Note]) -> dict[Path, str]:
    stated = {**draft.contract, "columns": draft.types, "suites": [draft.table] if draft.expectations else []}
    yaml, body = YAML(pure=True), io.StringIO()
    yaml.width = _LINE_CHARACTERS
    yaml.indent(sequence=4, offset=2)
    yaml.dump({key: stated[key] for key in _ORDER if stated.get(key)}, body)
    lines = [f"Imported from {source}.", *report_lines(not_carried, draft.shifts)]
    # A line break in a name or a value must not end its comment.
    comments = "".join(f"# {printable(line)}".rstrip() + "\n" for line in lines)
    path, text = CONTRACTS / f"{draft.table}.yml", f"{comments}\n{body.getvalue()}"
    parse_document(Contract, text, path)  # so that a contract that cannot be read is never written
    files = {path: text}
    if draft.expectations:
        suite = {"name": draft.table, "expectations": draft.expectations}
        files[SUITE_FOLDERS[0] / f"{draft.table}.json"] = json.dumps(suite, indent=2) + "\n"
    return files


def is_free(layout: Layout, table: str, path: str) -> bool:
    if is_uri(path):
        return False
    place = (layout.root / path).resolve()
    used: list[Location] = [layout.root / folder for folder in (CONTRACTS, "conf", *SUITE_FOLDERS)]
    used += [layout.location(other, layout.contract(other)) for other in layout.table_names() if other != table]
    used += [] if place == layout.warehouse / table else [layout.warehouse]
    overlaps = any(overlap(place, other) for other in used)
    return (
        place.is_relative_to(layout.root) and not overlaps and (not place.exists() or (place / "_delta_log").is_dir())
    )
