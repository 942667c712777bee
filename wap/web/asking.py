"""Runs a query from the page, within limits of rows and time."""

import re
from dataclasses import dataclass
from typing import Any

from wap.api import Project
from wap.core.errors import UsageError
from wap.web.rendering import cell_text
from wap.web.worker_pool import SECONDS, Work, WorkerPool

ROWS = 200
LIMITS = {"rows": ROWS, "seconds": SECONDS}
_QUERY = Work("query", "Narrow it, or run it with wap ask.")


@dataclass(frozen=True)
class Query:
    """The fields of the form, as they were typed."""

    sql: str = ""
    questions: str = ""  # with semicolons between them
    analysis: str = ""
    saved: str = ""


def ask(pool: WorkerPool, table: str, query: Query) -> dict[str, Any]:
    if not query.sql.strip():
        raise UsageError("There is no query. Write one, such as SELECT count(*) FROM the table.")
    return pool.do(_QUERY, _answer, table, query)


def _answer(project: Project, table: str, query: Query) -> dict[str, Any]:
    own, questions = project.table(table), re.findall(r"[^;\s][^;]*", query.questions)
    answer = own.ask(
        query.sql, questions=questions, limit=ROWS, analysis=query.analysis or None, saved=query.saved or None
    ).to_json()
    # Shortened here, so that a huge value never reaches the server.
    rows = [{name: None if v is None else cell_text(v) for name, v in row.items()} for row in answer["rows"]]
    return {**answer, "rows": rows}
