"""Tells when the sink enters each of its phases."""

from collections.abc import Callable
from typing import Any

from wap.api import streaming
from wap.features.streaming import stream, watermark
from wap.gate import pipeline

PHASES = ("write", "audit", "publish", "watermark", "complete")
BEGIN, GAP = "begin", "gap"  # the sink has been called; it has returned, and Spark has yet to commit


def watch_phases(tell: Callable[[str], None]) -> None:
    current = BEGIN

    def enter(phase: str) -> None:
        nonlocal current
        if current != "complete" or phase == GAP:  # a completion has an audit and a publication of its own
            tell(current := phase)

    def wrap(owner: Any, name: str, phase: str, after: str | None = None) -> None:
        original = getattr(owner, name)

        def watched(*args: Any, **kwargs: Any) -> Any:
            enter(phase)
            result = original(*args, **kwargs)
            if after:
                enter(after)
            return result

        setattr(owner, name, watched)

    wrap(streaming._Sink, "__call__", BEGIN, GAP)
    wrap(stream, "write_rows", "write")
    wrap(pipeline, "audit", "audit")
    wrap(pipeline, "publish", "publish")
    wrap(stream, "advance_watermark", "watermark")
    wrap(watermark, "batch_of_no_rows", "complete")
