"""Operations that take rows out."""

from typing import Annotated, Self

from pyarrow import types as kinds
from pydantic import Field, model_validator

from wap.core.checks.plan import plan_checks
from wap.core.checks.scope import Column
from wap.core.contract.documents import Names
from wap.core.errors import UsageError
from wap.core.sql.relations import WRITTEN_ORDER
from wap.core.sql.text import any_of
from wap.core.sql.user_sql import parse_condition
from wap.recipe.draft import HAD_COPIES, QUARANTINED, Draft, sent, uncast
from wap.recipe.operation import Operation


class Deduplicate(Operation):
    """Keeps the first written of the rows that are equal, or equal in `key`."""

    op = "deduplicate"
    drops_rows = True
    key: Names = ()
    sent: Annotated[int, Field(ge=2, le=1000)] | None = None  # how often every row was sent, so real repeats stay

    def __str__(self) -> str:
        rows = f"rows with the same {', '.join(self.key)}" if self.key else "equal rows"
        return f"keep one in {self.sent} of {rows}" if self.sent else f"keep one of {rows}"

    def apply(self, draft: Draft) -> None:
        columns = [draft.scope.column(name) for name in self.key or draft.schema.names]
        same = [sql for column in columns if column.name not in draft.scope.partition_by for sql in _compared(column)]
        for position in sorted(draft.as_sent.keys() & set(map(draft.position, columns))):
            same.append(f"CASE WHEN {uncast(position)} THEN {sent(position)} END")
        copy, copies = (draft.over(QUARANTINED, *same, order=order) for order in (WRITTEN_ORDER, None))
        draft.select({"_wap_copy": f"row_number() {copy}", "_wap_copies": f"count(*) {copies}"})
        kept = f"(_wap_copy - 1) % {self.sent} = 0" if self.sent else "_wap_copy = 1"
        # A null in a key says that the row is not known, and not that it is another's copy.
        unknown = [f"{column.sql} IS NULL" for column in columns if self.key]
        draft.select({HAD_COPIES: f"{HAD_COPIES} OR _wap_copies > 1"}, where=any_of([kept, *unknown]))


def _compared(column: Column) -> list[str]:
    """Returns the expressions by which a column is compared, as Spark cannot compare maps."""
    return [f"map_keys({column.sql})", f"map_values({column.sql})"] if kinds.is_map(column.type) else [column.sql]


class Quarantine(Operation):
    """Takes out the rows that fail a check, on any column or on `column`, or those that meet a condition."""

    op = "quarantine"
    check: str | None = None
    column: str | None = None
    where: str | None = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if (self.check is None) == (self.where is None) or (self.column and self.where):
            raise ValueError("give either a check's name under check, or a condition under where")
        if self.where is not None:
            parse_condition(self.where)
        return self

    def __str__(self) -> str:
        if self.where:
            return f"quarantine the rows where {self.where}"
        return f"quarantine the rows that fail {self.check}{f' on {self.column}' if self.column else ''}"

    def apply(self, draft: Draft) -> None:
        failing = self._failing(draft) if self.where is None else draft.condition(self.where)
        draft.select({QUARANTINED: f"{QUARANTINED} OR coalesce({failing}, FALSE)"})

    def _failing(self, draft: Draft) -> str:
        column = self.column and self.column.lower()
        if self.check == "cast":
            return any_of(uncast(p) for p in draft.as_sent if column in (None, draft.schema.field(p).name.lower()))
        named = (check for check in plan_checks(draft.resolved, draft.scope) if check.name == self.check)
        checks = [check for check in named if check.failing and column in (None, (check.column or "").lower())]
        if not checks:
            raise UsageError(f"the contract has no check {self.check} that can tell which of these rows fail it")
        draft.tables.update(*(check.tables for check in checks))
        draft.is_shuffled = True  # a check may have a window or a join
        return any_of(check.failing for check in checks)
