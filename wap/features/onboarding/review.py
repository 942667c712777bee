"""Reviews a contract for `wap validate`: all that a run would refuse, and the columns that look misspelt.

A run makes no guess at spelling, as the batch shows which columns there are.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.core.checks.named_columns import NamedColumn, first_unknown, is_slip, named_columns
from wap.core.checks.scope import UNKNOWN
from wap.core.contract.changes import ADDED_BY_DELTA, VALID_FROM, VALID_TO
from wap.core.contract.documents import as_list
from wap.core.contract.imputation import IMPUTED
from wap.core.contract.model import Contract
from wap.core.errors import UsageError, WapError, did_you_mean
from wap.core.model.feed import with_lacking
from wap.gate.context import TableContext
from wap.gate.validate import scope_without_data, validate


@dataclass(frozen=True)
class Validation:
    """What `validate` found in one table's contract and suites."""

    table: str
    checks: int = 0
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        notes = {"errors": self.errors, "warnings": self.warnings}
        return {"table": self.table, "checks": self.checks, **{name: [*each] for name, each in notes.items() if each}}


def review(ctx: TableContext, parameters: Mapping[str, Any]) -> Validation:
    try:
        checks = validate(ctx, parameters, on_engine=True)
        doubts = list(dict.fromkeys(_misspellings(ctx, parameters)))
    except UsageError as error:
        return Validation(ctx.name, errors=(str(error),))
    errors, warnings = ([text for is_sure, text in doubts if is_sure == wanted] for wanted in (True, False))
    return Validation(ctx.name, checks, tuple(errors), (*warnings, *_no_longer_sensitive(ctx.contract)))


def _misspellings(ctx: TableContext, parameters: Mapping[str, Any]) -> Iterator[tuple[bool, str]]:
    """Yields a message for each name that is like a known column's, and whether it is surely a mistake."""
    published: dict[str, pa.Schema] = {}
    for use in named_columns(ctx.resolved, scope_without_data(ctx.layout, ctx.contract, parameters)):
        owner = ctx.other(use.table)
        schema = _stated_schema(owner.contract, use)
        if first_unknown(use.name, schema) is None or _is_in_recipe(owner, use.name):
            continue
        # The table may have columns that its contract leaves out. A remote one is asked only before a refusal.
        if use.table not in published and (_doubt(use, schema, owner.contract) or _is_local(owner)):
            published[use.table] = _published_schema(owner)
        table = published.get(use.table, pa.schema([]))
        if first_unknown(use.name, table) and (doubt := _doubt(use, with_lacking(schema, table), owner.contract)):
            place = use.place if isinstance(use.place, str) else ".".join(map(str, use.place))
            where = place if isinstance(use.place, str) else f"{ctx.contract.origin(*use.place)}: {place}"
            named = f"{where} names {use.name}, which is not a known column of {use.table}."
            yield doubt[0], f"{named}{doubt[1]} If it is right, list it under columns."


def _doubt(use: NamedColumn, schema: pa.Schema, contract: Contract) -> tuple[bool, str] | None:
    if (unknown := first_unknown(use.name, schema)) is None:
        return None
    part, known = unknown
    if slips := [name for name in known if is_slip(part, name)]:
        return True, f" Did you mean {slips[0]}?"
    advice = did_you_mean(part.lower(), known)
    return (contract.new_columns == "fail", advice) if advice else None


def _stated_schema(contract: Contract, use: NamedColumn) -> pa.Schema:
    """Returns the columns that the contract shows to exist, other than by this very use."""
    changes, names = contract.changes, [IMPUTED] * bool(contract.impute)
    names += contract.partition_by if use.place != ("partition_by",) else ()
    if changes:
        names += [*ADDED_BY_DELTA, *[VALID_FROM, VALID_TO] * changes.history]
        names += changes.left_out if use.place != ("changes", "except") else ()
    return with_lacking(pa.schema(contract.columns.items()), pa.schema((n, UNKNOWN) for n in dict.fromkeys(names)))


def _is_in_recipe(ctx: TableContext, name: str) -> bool:
    """Tells whether the standing recipe names the column, which it may then add or rename."""
    return bool(ctx.contract.recipe) and json.dumps(name.lower()) in json.dumps(ctx.resolved.recipe).lower()


def _is_local(ctx: TableContext) -> bool:
    with suppress(UsageError):
        return not ctx.contract.table and isinstance(ctx.layout.location(ctx.name, ctx.contract), Path)
    return False


def _published_schema(ctx: TableContext) -> pa.Schema:
    """Returns the table's columns, if it can be reached. It starts no Spark, so a catalog's are its last batch's."""
    with suppress(WapError, OSError):
        if not ctx.layout.catalog_name(ctx.contract):
            return table.schema if (table := ctx.snapshot()) else pa.schema([])
        for batch in ctx.ledger.batches.recent(1) if ctx.has_ledger else ():
            return batch.schema
    return pa.schema([])


def _no_longer_sensitive(contract: Contract) -> Iterator[str]:
    """Warns where the contract's own list has replaced an inherited one, and so shows a column that it hid."""
    inherited = (name for layer in contract.layers[:-1] for name in as_list(layer.content.get("sensitive") or []))
    stated = pa.schema(contract.columns.items())
    for name in dict.fromkeys(map(str, inherited)):
        if not contract.is_sensitive(name) and (not stated or first_unknown(name, stated) is None):
            where = contract.origin("sensitive")
            yield f"{where}: sensitive replaces an inherited list, so {name} is not hidden. Repeat it there to hide it."
