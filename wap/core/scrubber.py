"""Removes the values of sensitive columns from records that were stored before the columns were marked."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from wap.core.checks.scope import Scope
from wap.core.contract.model import Contract
from wap.core.model.incident import OUTSIDE, Cause
from wap.core.model.recipe_step import Step
from wap.core.model.report import HIDDEN, CheckResult, FailingRow, Kind, plain
from wap.core.privacy.forms import leaves
from wap.core.privacy.masking import may_quote, without_values
from wap.core.profile.build import masked_column
from wap.core.profile.model import Profile
from wap.core.sql.text import literal, quote
from wap.core.sql.user_sql import columns_read, parse_condition

_PLAN_PROSE = ("words", "objection", "caution", "still_held", "outcome")  # fields that may quote a value
_STEP_MASKS = {"texts": [HIDDEN], "numbers": [], "nulls": [HIDDEN], "spellings": {HIDDEN: HIDDEN}}


@dataclass(frozen=True)
class Scrubber:
    """Scrubs one kind of record in each method. A record with nothing to remove comes back the same."""

    contract: Contract
    terms: str  # the fingerprint of the current contract
    scope_of: Callable[[str], Scope]  # a batch's columns, and which of them are hidden

    def is_sensitive(self, column: str) -> bool:
        return self.contract.is_sensitive(column)

    def result(self, result: CheckResult, batch: str, terms: str) -> CheckResult:
        scope = self.scope_of(batch)

        def masked(failing: FailingRow) -> FailingRow:
            row = {name: plain(scope.masked(name, value)) for name, value in failing.row.items()}
            return replace(failing, row=row, origin=failing.origin and scope.masked_origin(failing.origin))

        # The message of a rule on rows is its own text and two counts.
        is_count = result.kind in (Kind.KEY, Kind.REFERENCES, Kind.RULE) and result.unexpected is not None
        if terms != self.terms and not is_count and may_quote(result, lambda name: self._is_hidden(name, batch)):
            result = without_values(result)
        message = result.message if result.kind is Kind.ANOMALY else scope.secrets.redacted(result.message)
        if any(map(scope.secrets.personal_kind, leaves(result.observed))):
            result = replace(result, observed=HIDDEN)
        return replace(result, message=message, sample=tuple(map(masked, result.sample)))

    def profile(self, profile: Profile, batch: str) -> Profile:
        columns = {name: masked_column(c) if self._is_hidden(name, batch) else c for name, c in profile.columns.items()}
        return replace(profile, columns=columns)

    def cause(self, cause: Cause, batch: str, *, is_old: bool) -> Cause:
        if not batch or cause.kind in OUTSIDE:
            return cause
        if is_old:
            cause = masked_cause(cause, lambda name: self._is_hidden(name, batch))
        return replace(cause, evidence=self.scope_of(batch).secrets.redacted(cause.evidence))

    def step(self, step: Step) -> Step:
        return step.without_figures() if step.column and self.is_sensitive(step.column) else step

    def plan(self, plan: Mapping[str, Any]) -> dict[str, Any]:
        """Scrubs a repair plan, keeping what later calls carry out. A step that had values stays, and is refused."""
        causes = [masked_cause(Cause.from_json(each), self.is_sensitive).to_json() for each in plan.get("causes", ())]
        names = "|".join(re.escape(json.dumps(path.partition(".")[0])[1:-1]) for path in self.contract.sensitive)
        if not re.search(rf"(?<!\w)({names})(?!\w)", json.dumps(plan), re.IGNORECASE):
            return {**plan, "causes": causes}
        kept = {name: self._masked_steps(value) for name, value in plan.items() if name != "diff"}
        prose = {name: HIDDEN for name in _PLAN_PROSE if plan.get(name)}
        return kept | prose | {"words": plan.get("action") or "no repair", "causes": causes, "options": []}

    def _masked_steps(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._masked_steps, value))
        if not isinstance(value, dict):
            return value
        if "op" not in value:
            return {name: self._masked_steps(item) for name, item in value.items()}
        read = columns_read(parse_condition(value["where"])) if value.get("where") else [value.get("column") or ""]
        if (column := next(filter(self.is_sensitive, read), None)) is None:
            return value
        masks = {**_STEP_MASKS, "where": f"{quote(column)} = {literal(HIDDEN)}", "why": HIDDEN}
        return {name: masks.get(name, item) for name, item in value.items()}

    def _is_hidden(self, column: str, batch: str) -> bool:
        return self.is_sensitive(column) or column in self.scope_of(batch).hidden


def masked_cause(cause: Cause, is_sensitive: Callable[[str], bool]) -> Cause:
    """Returns a cause without any evidence that could contain a value of a sensitive column."""
    is_safe = cause.kind in OUTSIDE or (cause.column and not is_sensitive(cause.column))
    is_safe = is_safe and not (cause.segment and is_sensitive(cause.segment))
    # A swap's evidence is about two columns, and that of a check that could not run quotes the engine.
    return cause if is_safe and cause.kind not in ("swapped_columns", "unknown") else replace(cause, evidence=HIDDEN)
