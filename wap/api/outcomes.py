"""How a call ends: with a hold, or with a failure of storage."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from wap.errors import ServiceError
from wap.verdict.held import Held
from wap.verdict.report import Report

P = ParamSpec("P")
R = TypeVar("R")


def storage_errors(method: Callable[P, R]) -> Callable[P, R]:
    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise ServiceError(
                f"Storage failed: {error}. Check its space and permissions, and repeat the call."
            ) from error

    return guarded


def unless_held(reports: list[Report]) -> list[Report]:
    if any(report.held for report in reports):
        raise Held(*reports)
    return reports
