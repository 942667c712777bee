"""What a job read of one of the project's tables."""

from typing import TypedDict


class Reading(TypedDict):
    """One call of `read` or `read_range`, as a batch's provenance stores it."""

    table: str
    version: int  # of the Delta table
    at: str  # in ISO 8601
    keys: list[str] | None  # each as JSON; None where there were too many to keep
    named: bool  # the job asked for these partitions, and did not just read all that there was
