"""Carries over foreign keys as references."""

import re
from collections.abc import Collection
from typing import Any

from wap.core.contract.model import Reference
from wap.core.sql.types import is_number, is_time
from wap.features.onboarding.odcs.draft import Draft, Property
from wap.features.onboarding.odcs.fields import Part, Uncarried

_BY_ID = re.compile(r"#?/?schema/(?P<table>[^/#]+)/properties/(?P<column>[^/#]+)")
_BY_NAME = re.compile(r"(?P<table>[^./#]+)\.(?P<column>[^./#]+)")


def carry_relationships(chosen: list[Draft], every: list[Draft], existing: Collection[str]) -> None:
    tables = {*existing, *(draft.table for draft in chosen)}
    for draft in chosen:
        for owner, holder in [*((subject, subject.part) for subject in draft.properties), (None, draft.part)]:
            for part in holder.parts("relationships"):
                with part.carrying():
                    _carry(draft, owner, part, every, tables)


def _carry(draft: Draft, owner: Property | None, part: Part, every: list[Draft], tables: Collection[str]) -> None:
    if part.get("type", str, "foreignKey") != "foreignKey":
        raise Uncarried("only a foreignKey can be checked")
    if owner and owner.names[1:]:
        raise Uncarried("only a top-level column can be a foreign key")
    sources = [(draft.table, owner.names[0], owner)] if owner else _ends(part.get("from"), every)
    targets = _ends(part.get("to"), every)
    table = targets[0][0]
    if len(sources) != len(targets) or {end[0] for end in targets} != {table}:
        raise Uncarried("it must lead to as many columns as it starts from, all in one table")
    if {end[0] for end in sources} != {draft.table}:
        raise Uncarried("it must start from this object")
    if table not in tables:
        raise Uncarried(f"the project has no contract for {table}. Add one, then import again")
    for (_, name, source), (_, _, target) in zip(sources, targets, strict=True):
        types = {end.type for end in (source, target) if end and end.stated_type is not None}
        if len(types) > 1 and not all(map(is_number, types)) and not all(map(is_time, types)):
            raise Uncarried(f"{name} and the column that it leads to have different types")
    columns, to = ([name for _, name, _ in ends] for ends in (sources, targets))
    if not all(re.fullmatch(r"[^\s.,()]([^.,()]*[^\s.,()])?", name) for name in (table, *columns, *to)):
        raise Uncarried("a reference cannot name a column with a dot, a comma, a bracket or an outer space")
    references, key = draft.contract.setdefault("references", {}), ", ".join(columns)
    stated = [f"{table}.{name}" for name in to] if to[1:] else f"{table}.{to[0]}"
    if references.get(key, stated) != stated:
        raise Uncarried("the same columns can have only one reference")
    if table == draft.table:
        draft.per_partition(part)
    elif draft.table in _needed_by(table, every):
        raise Uncarried(f"{table} refers to this table too, so neither could be published first")
    else:
        draft.shift(part, f"it is checked against the published rows of {table}, so publish that table first")
    references[key] = stated
    part.take("type", "to", *([] if owner else ["from"]))


def _ends(stated: Any, every: list[Draft]) -> list[tuple[str, str, Property | None]]:
    """Returns the table and the column of each end, with its property where the file describes it."""
    ends: list[tuple[str, str, Property | None]] = []
    for text in map(str, stated if isinstance(stated, list) and stated else [stated]):
        if not (found := _BY_ID.fullmatch(text) or _BY_NAME.fullmatch(text)):
            raise Uncarried("each end must be a top-level property, named as object.property or by ids in this file")
        keys = ("id", "name") if found.re is _BY_ID else ("name", "physicalName")
        draft = next((draft for key in keys for draft in every if draft.part.get(key) == found["table"]), None)
        if draft:
            column = draft.column(found["column"], keys)
            ends.append((draft.table, column.names[0], column))
        elif found.re is _BY_NAME:
            ends.append((found["table"], found["column"], None))
        else:
            raise Uncarried(f"no object has the id {found['table']}")
    return ends


def _needed_by(table: str, every: list[Draft]) -> set[str]:
    references = {draft.table: draft.contract.get("references", {}).values() for draft in every}
    needed = [table]
    for each in needed:
        needed += {Reference.model_validate(stated).table for stated in references.get(each, ())} - set(needed)
    return set(needed)
