"""The calls on how a table follows its sources."""

from wap.api.calls import Calls
from wap.api.outcomes import storage_errors
from wap.steps import shapes, standing


class FollowingCalls(Calls):
    @storage_errors
    def schemas(self) -> list[shapes.Version]:
        """Each move of a source from one schema version to another, oldest first."""
        return shapes.versions(self._workspace())

    @storage_errors
    def recipe(self, *, last: int = 14) -> standing.StandingRecipe:
        """The recipe in force, with what each step did to the `last` partitions."""
        return standing.standing_recipe(self._workspace(), last)
