"""Recipes: lists of operations on a partition's rows, which compile to SQL."""

from wap.recipe.filling import Add
from wap.recipe.model import Recipe
from wap.recipe.operation import Operation
from wap.recipe.rows import Deduplicate, Quarantine
from wap.recipe.shape import Cast, Rename
from wap.recipe.values import Impute, Normalise, Rescale, Swap

__all__ = [
    "Add",
    "Cast",
    "Deduplicate",
    "Impute",
    "Normalise",
    "Operation",
    "Quarantine",
    "Recipe",
    "Rename",
    "Rescale",
    "Swap",
]
