"""The `budget` of a contract."""

from datetime import timedelta

from wap.core.contract.documents import Document, Names, short_form
from wap.core.contract.durations import Duration


class Budget(Document):
    time: Duration  # for an audit to reach its verdicts
    soft: Names = ()  # rules, suites, expectation types or `references` that hold, but may run after publication
    settle_within: Duration = timedelta(minutes=5)

    _short_form = short_form("time")
