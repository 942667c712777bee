"""The `budget` of a contract."""

from datetime import timedelta
from typing import Any

from pydantic import model_validator

from wap.core.contract.documents import Document, Names
from wap.core.contract.durations import Duration


class Budget(Document):
    time: Duration  # for an audit to reach its verdicts
    soft: Names = ()  # rules, suites, kinds of expectation or `references` that hold, and may yet run after publication
    settle_within: Duration = timedelta(minutes=5)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, stated: Any) -> Any:
        return stated if isinstance(stated, dict) else {"time": stated}
