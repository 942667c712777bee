"""The operation that mends a broken dependency between columns."""

from typing import Annotated

from pyarrow import types as kinds
from pydantic import Field

from wap.core.contract.documents import Names
from wap.core.errors import UsageError
from wap.core.sql.text import all_of, any_of
from wap.recipe.draft import QUARANTINED, Draft, uncast
from wap.recipe.operation import Operation

LONGEST_COMPARED = 500  # characters; the work grows as their square


class Vote(Operation):
    """Replaces a value by the one that most rows have, among the rows that agree on `by`. A null stays."""

    op = "vote"
    column: str
    by: Names = ()
    odds: Annotated[int, Field(ge=2, le=1_000_000)] = 2  # the winner has this many rows for each of the loser's
    typos: bool = False  # replace only what did not cast, or text with at least half of the winner's characters

    def __str__(self) -> str:
        rows = f"rows with the same {', '.join(self.by)}" if self.by else "rows"
        return f"give {'a misspelt ' * self.typos}{self.column} the value of most {rows}"

    def apply(self, draft: Draft) -> None:
        column, by = draft.editable(self.column), [draft.scope.column(name) for name in self.by]
        if column in by or any(kinds.is_nested(each.type) for each in (column, *by)):
            raise UsageError("it needs plain columns, and the column cannot be among those under by")
        groups = [QUARANTINED, *(each.sql for each in by if each.name not in draft.scope.partition_by)]
        x, group = column.sql, draft.over(*groups)
        draft.select({"_wap_count": f"count({x}) {draft.over(*groups, x)}", "_wap_rank": f"count({x}) {group}"})
        winner = f"max(CASE WHEN 2 * _wap_count > _wap_rank THEN {x} END) {group}"
        outvoted = f"max(_wap_count) {group} >= {self.odds} * greatest(_wap_count, 1)"
        known = [f"{each.sql} IS NOT NULL" for each in by]
        draft.select({"_wap_filler": f"CASE WHEN {all_of([outvoted, f'NOT {QUARANTINED}', *known])} THEN {winner} END"})
        flag = uncast(draft.position(column)) if draft.position(column) in draft.as_sent else None
        wrong = _misspelt(x) if kinds.is_string(column.type) else "FALSE"
        replaceable = any_of([wrong if self.typos else f"{x} IS NOT NULL", flag or "FALSE"])
        loses = f"_wap_filler IS NOT NULL AND ({replaceable})"
        taken_in = {flag: f"{flag} AND _wap_filler IS NULL"} if flag else {}
        draft.change({column: f"CASE WHEN {loses} THEN _wap_filler ELSE {x} END"}, f"({loses}) IS TRUE", **taken_in)


def _misspelt(text: str) -> str:
    short = f"greatest(length({text}), length(_wap_filler)) <= {LONGEST_COMPARED}"
    near = f"2 * levenshtein({text}, _wap_filler) <= greatest(length(_wap_filler), 2)"
    return f"CASE WHEN _wap_filler IS NOT NULL AND {short} THEN {near} END"
