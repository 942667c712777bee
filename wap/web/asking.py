"""A query from the page, within limits of rows and time."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wap import api
from wap.errors import ServiceError, UsageError
from wap.web.children import child
from wap.web.rendering import cell_text
from wap.web.site import explained

ROWS, SECONDS = 200, 60
_AT_ONCE = 2  # each may take a gigabyte, and every core
_ELSEWHERE = "Narrow it, or run it with wap ask."


@dataclass(frozen=True)
class Query:
    """As it was typed."""

    sql: str = ""
    questions: str = ""  # with semicolons between them
    analysis: str = ""
    saved: str = ""


class Desk:
    def __init__(self, root: Path, engine: str | None, seconds: float = SECONDS) -> None:
        self._root, self._engine, self._seconds = root, engine, seconds
        self._places = threading.Semaphore(_AT_ONCE)

    def ask(self, table: str, query: Query) -> dict[str, Any]:
        if not query.sql.strip():
            raise UsageError("There is no query. Write one, such as SELECT count(*) FROM the table.")
        if not self._places.acquire(blocking=False):
            raise ServiceError(f"{_AT_ONCE} queries are running, which is the limit. Send this one again in a moment.")
        try:
            with child(_answer, self._root, self._engine, table, query) as pipe:
                if not pipe.poll(self._seconds):
                    raise UsageError(f"The query was stopped at the limit of {self._seconds:g} seconds. {_ELSEWHERE}")
                answer: dict[str, Any] | str = pipe.recv()
        except EOFError:
            raise ServiceError(f"The query's process died, perhaps for want of memory. {_ELSEWHERE}") from None
        finally:
            self._places.release()
        if isinstance(answer, str):
            raise UsageError(answer)
        return answer


def _answer(send: Callable[[object], None], root: Path, engine: str | None, table: str, query: Query) -> None:
    try:
        own, questions = api.open(root, engine=engine).table(table), re.findall(r"[^;\s][^;]*", query.questions)
        answer = own.ask(
            query.sql, questions=questions, limit=ROWS, analysis=query.analysis or None, saved=query.saved or None
        ).to_json()
        # Shortened here, so that a huge value never reaches the server.
        rows = [{name: None if v is None else cell_text(v) for name, v in row.items()} for row in answer["rows"]]
        send({**answer, "rows": rows})
    except Exception as error:
        send(explained(error))
