"""Recipes: lists of operations on a partition's rows, which compile to SQL."""

from wap.recipe.bounds import Limit
from wap.recipe.model import Recipe
from wap.recipe.operation import Operation
from wap.recipe.rows import Deduplicate, Quarantine
from wap.recipe.shape import Add, Cast, Rename
from wap.recipe.texts import Blank, Extract, Split
from wap.recipe.values import Impute, Normalise, Rescale, Swap
from wap.recipe.votes import Vote
from wap.recipe.weighing import Weigh

__all__ = [
    "Add",
    "Blank",
    "Cast",
    "Deduplicate",
    "Extract",
    "Impute",
    "Limit",
    "Normalise",
    "Operation",
    "Quarantine",
    "Recipe",
    "Rename",
    "Rescale",
    "Split",
    "Swap",
    "Vote",
    "Weigh",
]
