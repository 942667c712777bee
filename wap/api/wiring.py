"""Plugs the features into the gate. Every call gets this one list, as a missing feature is a check that never runs."""

from wap.features.budget.scheduler import scheduler_for
from wap.features.budget.settle import SettleDeferred
from wap.features.diagnosis.outside_causes import diagnose_held
from wap.features.incidents.feedback import LearntSensitivity
from wap.features.monitoring.outages import RecordFailures
from wap.features.monitoring.upstream import BrokenCircuits
from wap.features.recipes.transform import RecipeTransform, ValidateRecipe
from wap.features.repair.by_policy import RepairByPolicy
from wap.gate.extensions import Extensions

EXTENSIONS = Extensions(
    transform=RecipeTransform.of,
    contributors=(BrokenCircuits(), LearntSensitivity()),
    scheduler=scheduler_for,
    diagnoser=diagnose_held,
    hooks=(RepairByPolicy(), ValidateRecipe(), SettleDeferred(), RecordFailures()),
)
