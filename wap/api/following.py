"""The calls on how a table follows its sources."""

from wap.api.calls import Calls
from wap.api.outcomes import storage_errors
from wap.features.cleaning.propose_updates import Updates, proposed_updates
from wap.reporting import recipe_status, schema_history


class FollowingCalls(Calls):
    @storage_errors
    def schemas(self) -> list[schema_history.SchemaVersion]:
        """Each move of a source from one schema version to another, oldest first."""
        return schema_history.versions(self._context())

    @storage_errors
    def recipe(self, *, last: int = 14) -> recipe_status.StandingRecipe:
        """The recipe in force, with what each step did to the `last` partitions."""
        return recipe_status.standing_recipe(self._context(), last)

    @storage_errors
    def updates(self) -> Updates:
        """New limits and values for the assertions that the latest partition has moved past. Nothing is changed."""
        return proposed_updates(self._context())
