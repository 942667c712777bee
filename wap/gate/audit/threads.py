"""Spreads an audit's work on arrays over the cores. NumPy and Arrow let other threads run while they compute."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import pyarrow as pa

_MOST_THREADS = 4  # Python's own share of the work leaves no more of them busy
T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yields the results in order. It works only a little ahead, as the items or the results are large."""
    threads, left, waiting = min(pa.cpu_count(), _MOST_THREADS), iter(items), deque[Future[R]]()
    with ThreadPoolExecutor(threads) as pool:
        while True:
            waiting += (pool.submit(work, item) for item in islice(left, 2 * threads - len(waiting)))
            if not waiting:
                return
            yield waiting.popleft().result()
