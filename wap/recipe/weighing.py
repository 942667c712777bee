"""The operation that settles the rival values which several sources give for one thing."""

from typing import Annotated

from pyarrow import types as kinds
from pydantic import BeforeValidator, Field, PlainSerializer

from wap.core.contract.documents import Names
from wap.core.contract.model import Contract
from wap.core.errors import UsageError
from wap.core.sql.text import all_of, any_of, literal
from wap.recipe.draft import QUARANTINED, Draft, uncast
from wap.recipe.operation import Operation

MAX_SOURCES = 200  # each is a branch that an engine tries on every row
Weights = Annotated[
    tuple[tuple[str, Annotated[int, Field(ge=0, le=1_000_000)]], ...],  # whole numbers add up alike on both engines
    BeforeValidator(lambda stated: tuple(stated.items()) if isinstance(stated, dict) else stated),
    PlainSerializer(dict),
    Field(min_length=1, max_length=MAX_SOURCES),
]


class Weigh(Operation):
    """Gives the rows that agree on `by` the value whose sources outweigh all others. An unlisted source is left be."""

    op = "weigh"
    column: str
    by: Annotated[Names, Field(min_length=1)]
    source: str  # the column that names each row's source
    weights: Weights
    lead: Annotated[int, Field(ge=1, le=1_000_000)] = 1  # of the winner's weight over that of all other values together
    fill: bool = False  # a null takes the winning value too

    def __str__(self) -> str:
        rows = f"among rows with the same {', '.join(self.by)}"
        return f"give {self.column}{' and its nulls' * self.fill} the value of the most trusted {self.source}, {rows}"

    def require_no_leak(self, contract: Contract) -> None:
        if contract.is_sensitive(self.source):
            raise UsageError(f"{self.source} is sensitive, and the weigh has values of it. Take that step out")

    def apply(self, draft: Draft) -> None:
        column, source = draft.editable(self.column), draft.scope.column(self.source)
        by = [draft.scope.column(name) for name in self.by]
        source.require(lambda type_: kinds.is_string(type_) or kinds.is_integer(type_), "text or a whole number")
        if source.hidden:
            raise UsageError(f"{source.name} is sensitive, so a recipe cannot hold its values")
        if column in (*by, source) or source in by or any(kinds.is_nested(each.type) for each in (column, *by)):
            raise UsageError("it needs plain columns, and different ones under column, by and source")
        if source.name in draft.scope.partition_by:
            raise UsageError(f"{source.name} is a partition column, and a recipe sees one partition at a time")
        groups = [QUARANTINED, *(each.sql for each in by if each.name not in draft.scope.partition_by)]
        x, group = column.sql, draft.over(*groups)
        branches = " ".join(f"WHEN {literal(name)} THEN {weight}" for name, weight in dict(self.weights).items())
        # A source that repeats itself shares its weight among its rows.
        weight = f"CASE CAST({source.sql} AS STRING) {branches} END"
        draft.select({"_wap_weight": weight, "_wap_count": f"count({x}) {draft.over(*groups, source.sql)}"})
        say = f"sum(CASE WHEN {x} IS NOT NULL THEN _wap_weight div _wap_count END)"
        draft.select({"_wap_rank": f"2 * {say} {draft.over(*groups, x)} - {say} {group}"})
        winner = f"max(CASE WHEN _wap_rank >= {self.lead} THEN {x} END) {group}"
        flag = uncast(draft.position(column)) if draft.position(column) in draft.as_sent else None
        wrong = any_of([f"{x} <> _wap_filler", f"{x} IS NULL" if self.fill else flag or "FALSE"])
        heard = all_of(["_wap_weight IS NOT NULL", f"NOT {QUARANTINED}", *(f"{each.sql} IS NOT NULL" for each in by)])
        draft.select({"_wap_filler": f"CASE WHEN {heard} THEN {winner} END"})
        loses = f"(_wap_filler IS NOT NULL AND ({wrong})) IS TRUE"
        taken_in = {flag: f"{flag} AND _wap_filler IS NULL"} if flag else {}
        draft.change({column: f"CASE WHEN {loses} THEN _wap_filler ELSE {x} END"}, loses, **taken_in)
