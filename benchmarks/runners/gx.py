import json
import sys

import great_expectations as gx
from great_expectations.expectations.registry import get_expectation_impl

from benchmarks.rules import expectations
from benchmarks.runners.peer import time_peer
from benchmarks.timing import delta_session


def main(table: str) -> dict:
    session, context = delta_session(), gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    frames = (
        context.data_sources.add_spark("spark")
        .add_dataframe_asset("flights")
        .add_batch_definition_whole_dataframe("all")
    )
    suite = gx.ExpectationSuite("flights", [get_expectation_impl(type_)(**kwargs) for type_, kwargs in expectations()])

    def passes(rows) -> bool:
        try:
            return frames.get_batch({"dataframe": rows}).validate(suite).success
        finally:
            session.catalog.clearCache()  # it persists each frame, and they would crowd the heap

    return time_peer(session, table, passes)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
