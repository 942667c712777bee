"""The methods that explain and repair incidents, and clean rows."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wap.api.calls import Calls, File, Named, Names, notifies_receivers, storage_errors
from wap.core.model.incident import Feedback
from wap.core.model.publication import Decision
from wap.core.model.repair import RepairRecord
from wap.core.model.report import Report
from wap.features.incidents import feedback
from wap.features.monitoring import deadlines
from wap.features.reading.query_source import as_rows

if TYPE_CHECKING:
    from wap.features.cleaning.labels import StatedLabels
    from wap.features.cleaning.outcome import Cleaning
    from wap.features.drill.report import Drill
    from wap.features.repair.plans import RepairReport
    from wap.features.repair.scorecard import Scorecard
    from wap.reporting import recipe_status, schema_history
    from wap.reporting.explain import Explanation


class RepairingCalls(Calls):
    @storage_errors
    def explain(self, incident: int | None = None) -> "list[Explanation]":
        """Returns an incident's causes, whom it affects and what was decided. By default, it covers all open ones."""
        from wap.reporting.explain import explain

        return explain(self._context(), incident)

    @storage_errors
    def deadline_at_risk(self) -> str | None:
        """Returns why the next deadline is likely to be missed, or None if it is not."""
        return deadlines.deadline_at_risk(self._context(), datetime.now(UTC))

    @notifies_receivers
    def repair(
        self,
        *,
        by: str | None = None,
        incident: int | None = None,
        plan: Names = (),
        action: str | None = None,
        dry_run: bool = False,
    ) -> "RepairReport":
        """Plans, applies, audits and publishes repairs for one incident, or for all that are open.

        `by` is the person who approves. Without it, only what the policy allows is applied. `dry_run` returns the plans
        and changes nothing. Pass their ids as `plan` to approve only those.
        """
        from wap.features.repair import repair

        plans = [plan] if isinstance(plan, str) else plan
        return repair.repair(self._context(), repair.RepairOptions(by, incident, plans, action, dry_run))

    @storage_errors
    def quarantined(self) -> list[RepairRecord]:
        """Returns the repairs whose quarantined rows can still be released."""
        from wap.features.repair import quarantine

        return quarantine.quarantined(self._context())

    @notifies_receivers
    def release(self, plan: str, *, by: str, reason: str) -> Report:
        """Publishes the rows that the repair with the id `plan` put in quarantine."""
        from wap.features.repair import quarantine

        return quarantine.release(self._context(), plan, Decision(by, reason))

    @storage_errors
    def feedback(
        self,
        incident: int,
        *,
        by: str,
        true_alarm: bool | None = None,
        cause: str | None = None,
        repair: str | None = None,
    ) -> Feedback:
        """Records what an incident proved to be.

        `cause` is "right", "wrong", or the kind of cause that it really had. `repair` is "kept" or "undone".
        """
        return feedback.give_feedback(self._context().ledger, incident, by, true_alarm, cause, repair)

    @storage_errors
    def scorecard(self) -> "Scorecard":
        """Returns how quickly and how well the table's incidents were detected, diagnosed and repaired."""
        from wap.reporting import scorecard

        return scorecard.scorecard(self._context())

    @storage_errors
    def drill(self, *, trials: int = 2, seed: int = 0, parameters: Named = None) -> "Drill":
        """Injects each kind of fault `trials` times into copies of published partitions, and stores nothing."""
        from wap.features.drill import drill

        return drill.drill(self._context(), trials, seed, parameters or {})

    @storage_errors
    def clean(
        self,
        data: Any,
        *,
        out: File = None,
        errors: File = None,
        labels: "StatedLabels | None" = None,
        save: bool = False,
        force: bool = False,
        partition: Named = None,
    ) -> "Cleaning":
        """Finds the errors in `data`, and searches for the recipe that cleans them best.

        `out` is a file for the cleaned rows, and `errors` is one for the errors. `save` stores the recipe in recipes/,
        and `force` lets it replace another. `labels` say that some rows or cells are right or wrong, for wap to learn
        from. They are a CSV file, or mappings such as `{"row": 7, "label": "wrong", "column": "town"}`.
        """
        from wap.features.cleaning import clean

        keeping = clean.CleanOutputs(Path(out) if out else None, Path(errors) if errors else None, save, force)
        with as_rows(ctx := self._context(data=data), data, partition) as rows:
            return clean.clean(ctx, rows, partition, keeping, labels)

    @storage_errors
    def recipe(self, *, last: int = 14) -> "recipe_status.StandingRecipe":
        """Returns the standing recipe, with what each of its steps did to the `last` partitions."""
        from wap.reporting import recipe_status

        return recipe_status.standing_recipe(self._context(), last)

    @storage_errors
    def schemas(self) -> "list[schema_history.SchemaVersion]":
        """Returns each change to the schema that the table's sources sent, oldest first."""
        from wap.reporting import schema_history

        return schema_history.versions(self._context())
