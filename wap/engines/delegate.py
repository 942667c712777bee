"""Runs the expectations that wap does not compile, custom ones among them, through Great Expectations itself."""

import importlib
import json
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from wap.checks.expectations import COMPILED
from wap.checks.model import Delegated, Outcome
from wap.errors import CheckError, did_you_mean
from wap.verdict.report import plain
from wap.verdict.words import counted, shown


class Delegate:
    def __init__(self, root: Path, plugins: Sequence[str]) -> None:
        self._root, self._plugins = root, plugins

    def expectation(self, stated: Delegated) -> Any:
        """Raises CheckError where Great Expectations does not know it, or rejects its arguments."""
        os.environ["GX_ANALYTICS_ENABLED"] = "false"
        try:
            from great_expectations.expectations import registry
        except ImportError:
            raise CheckError(
                f"wap does not compile this type.{did_you_mean(stated.type, COMPILED)} "
                "To run it through Great Expectations, install wap with its gx extra"
            ) from None
        self._import_plugins()
        if stated.type not in (known := registry.list_registered_expectation_implementations()):
            advice = (
                did_you_mean(stated.type, known) or " For a custom one, name its module under plugins in conf/wap.yml"
            )
            raise CheckError(f"there is no expectation of this type.{advice}")
        try:
            return registry.get_expectation_impl(stated.type)(**json.loads(stated.kwargs))
        except Exception as error:
            raise CheckError(f"Great Expectations rejects its arguments: {' '.join(str(error).split())}") from None

    def run(self, stated: Delegated, rows: Any) -> Outcome:
        """`rows` is one partition, as an Arrow table or a Spark DataFrame."""
        expectation = self.expectation(stated)
        try:
            result = _validate(expectation, rows)
        except Exception as error:
            raise CheckError(f"Great Expectations failed: {type(error).__name__}: {error}") from error
        found = result.to_json_dict()["result"]
        observed, unexpected = plain(found.get("observed_value")), found.get("unexpected_count")
        if unexpected is not None:
            message = f"Great Expectations found {counted(unexpected, 'unexpected row')}"
        else:
            message = f"Great Expectations observed {shown(observed)}"
        return Outcome(bool(result.success), message, observed, unexpected)

    def _import_plugins(self) -> None:
        folders = [str(self._root), str(self._root / "gx" / "plugins")]
        sys.path += [folder for folder in folders if self._plugins and folder not in sys.path]
        for module in self._plugins:
            try:
                importlib.import_module(module)
            except Exception as error:
                raise CheckError(f"the plugin {module} in conf/wap.yml cannot be imported: {error}") from error


def _validate(expectation: Any, rows: Any) -> Any:
    from great_expectations.core.batch import Batch
    from great_expectations.exceptions import MetricProviderError
    from great_expectations.execution_engine import PandasExecutionEngine, SparkDFExecutionEngine
    from great_expectations.validator.validator import Validator

    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)  # it logs rows when a metric fails
    if isinstance(rows, pa.Table):
        engine, data = PandasExecutionEngine(), rows.to_pandas()
    else:
        engine, data = SparkDFExecutionEngine(spark=rows.sparkSession, persist=False), rows
    validator = Validator(execution_engine=engine, batches=[Batch(data=data)])
    validator._metrics_calculator.show_progress_bars = False
    options = {"catch_exceptions": False, "result_format": "BASIC"}
    try:
        (result,) = validator.graph_validate([expectation.configuration], runtime_configuration=options)
    except MetricProviderError:
        if isinstance(rows, pa.Table):
            raise
        return _validate(expectation, rows.toArrow())  # it has no Spark form
    return result
