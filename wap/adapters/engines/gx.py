"""Runs the expectations that wap does not compile, custom ones among them, through Great Expectations itself."""

import importlib
import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as kinds

from wap.adapters.engines import Engine
from wap.core.checks.expectations import COLUMN_ARGUMENTS, COMPILED
from wap.core.checks.model import GxMetric, Outcome
from wap.core.errors import CheckError, Unsupported, did_you_mean
from wap.core.model.report import plain
from wap.core.model.words import counted, shown
from wap.core.sql.relations import BATCH, WRITTEN_ORDER, Query, Table
from wap.core.sql.text import quote, quote_all

_SPARK, _PANDAS = "SparkDFExecutionEngine", "PandasExecutionEngine"
_ANALYTICS = "GX_ANALYTICS_ENABLED"


class GxRunner:
    def __init__(self, root: Path, plugins: Sequence[str], engine: Engine) -> None:
        self._root, self._plugins, self._engine = root, plugins, engine

    def expectation(self, check: GxMetric) -> Any:
        """Builds the expectation. Raises CheckError if it is unknown or invalid, and Unsupported if it needs Spark."""
        with _silenced():
            expectation = self._build(check)
        backends = _backends(expectation)
        if not backends:
            raise CheckError("its metrics have neither a Spark nor a pandas form. Give them one")
        if _PANDAS not in backends and self._engine.name != "spark":
            raise Unsupported(f"The embedded engine cannot run {check.type}, which has no pandas form. Use Spark.")
        return expectation

    def run(self, check: GxMetric, partition: Table) -> Outcome:
        """Runs a check. wap applies the row condition and picks nested fields, where pandas would differ from Spark."""
        expectation = self.expectation(check)
        with _silenced():
            expectation, selected = _flattened(expectation, partition.schema)
            backends = _backends(expectation)
            if self._engine.name == "spark" and _SPARK in backends:
                with _sent_to_executors(self._import_plugins()):
                    return _outcome(expectation, self._engine.load(partition).where(check.where).selectExpr(*selected))
            sql = f"SELECT {', '.join(selected)} FROM {BATCH} WHERE {check.where} ORDER BY {WRITTEN_ORDER}"
            rows = self._engine.fetch(Query(sql, {BATCH: partition}))
            if _SPARK in backends:
                _refuse_nan(check, rows, _columns_named(expectation))
            return _outcome(expectation, rows)

    def _build(self, check: GxMetric) -> Any:
        try:
            from great_expectations.expectations import registry
        except ImportError:
            raise CheckError(
                f"wap does not compile this type.{did_you_mean(check.type, COMPILED)} "
                "To run it through Great Expectations, install wap with its gx extra"
            ) from None
        self._import_plugins()
        if check.type not in (known := registry.list_registered_expectation_implementations()):
            raise CheckError(
                f"there is no expectation of this type.{did_you_mean(check.type, known)} "
                "For a custom one, name its module under plugins in conf/wap.yml"
            )
        try:
            return registry.get_expectation_impl(check.type)(**json.loads(check.kwargs))
        except Exception as error:
            raise CheckError(f"Great Expectations rejects its arguments: {' '.join(str(error).split())}") from None

    def _import_plugins(self) -> list[ModuleType]:
        folders = [str(self._root), str(self._root / "gx" / "plugins")]
        sys.path += [folder for folder in folders if self._plugins and folder not in sys.path]
        modules = []
        for name in self._plugins:
            try:
                modules.append(importlib.import_module(name))
            except Exception as error:
                raise CheckError(f"the plugin {name} in conf/wap.yml cannot be imported: {error}") from error
        return modules


def _columns_named(expectation: Any) -> list[str]:
    single = [getattr(expectation, argument, None) for argument in COLUMN_ARGUMENTS]
    return [*filter(None, single), *(getattr(expectation, "column_list", None) or ())]


def _flattened(expectation: Any, schema: pa.Schema) -> tuple[Any, list[str]]:
    """Gives each dotted name a plain column of its own. Returns the expectation about those, and what to select."""
    plain_names = {
        name: name.replace(".", "__").replace("`", "") for name in _columns_named(expectation) if "." in name
    }
    selected = quote_all(schema.names)
    for name, plain_name in plain_names.items():
        path = [name] if name in schema.names else name.replace("`", "").split(".")
        selected.append(f"{'.'.join(quote_all(path))} AS {quote(plain_name)}")
    renamed: dict[str, Any] = {
        argument: plain_names[column]
        for argument in COLUMN_ARGUMENTS
        if (column := getattr(expectation, argument, "")) in plain_names
    }
    if listed := getattr(expectation, "column_list", None):
        renamed["column_list"] = [plain_names.get(name, name) for name in listed]
    return expectation.copy(update=renamed), selected


def _refuse_nan(check: GxMetric, rows: pa.Table, named: Sequence[str]) -> None:
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        if (name in named or not named) and kinds.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py():
            raise Unsupported(
                f"The embedded engine cannot run {check.type} on these rows: {name} has NaN, which pandas "
                "would skip as null where Spark judges it. Use Spark, or send nulls in its place."
            )


def _backends(expectation: Any) -> set[str]:
    """Returns those of Great Expectations' engines that implement all of the expectation's metrics."""
    from great_expectations.expectations.registry import _registered_metrics as registered

    map_metric = getattr(expectation, "map_metric", None)
    metrics = [f"{map_metric}.unexpected_count"] if map_metric else getattr(expectation, "metric_dependencies", ())
    return {_SPARK, _PANDAS}.intersection(*(registered.get(name, {}).get("providers", ()) for name in metrics))


def _outcome(expectation: Any, rows: Any) -> Outcome:
    try:
        result = _validate(expectation, rows)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise CheckError(f"Great Expectations failed: {reason or type(error).__name__}") from error
    found = result.to_json_dict()["result"]
    observed, unexpected = plain(found.get("observed_value")), found.get("unexpected_count")
    if unexpected is not None:
        message = f"Great Expectations found {counted(unexpected, 'unexpected row')}"
    else:
        message = f"Great Expectations observed {shown(observed)}"
    return Outcome(bool(result.success), message, observed, unexpected)


def _validate(expectation: Any, rows: Any) -> Any:
    """Runs the expectation without a Validator, which needs a data context that would replace the caller's."""
    from great_expectations.execution_engine import PandasExecutionEngine, SparkDFExecutionEngine
    from great_expectations.validator.metrics_calculator import MetricsCalculator

    if isinstance(rows, pa.Table):
        engine, rows = PandasExecutionEngine(), rows.to_pandas(integer_object_nulls=True)  # else 7 becomes 7.0
    else:
        engine = SparkDFExecutionEngine(spark=rows.sparkSession, persist=False)
    engine.load_batch_data("partition", rows)
    options = {"catch_exceptions": False, "result_format": "BASIC"}
    needed = expectation.get_validation_dependencies(engine, options).get_metric_configurations()
    metrics, _ = MetricsCalculator(engine).compute_metrics(needed, options)
    return expectation.metrics_validate(metrics, options, engine)


@contextmanager
def _sent_to_executors(plugins: Sequence[ModuleType]) -> Iterator[None]:
    """Pickles the plugins' UDFs by value, since the executors cannot import from the project's folder."""
    from pyspark import cloudpickle

    with ExitStack() as stack:
        for plugin in plugins:
            if plugin.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(plugin)
                stack.callback(cloudpickle.unregister_pickle_by_value, plugin)
        yield


@contextmanager
def _silenced() -> Iterator[None]:
    """Turns off analytics and output, which may quote rows. Restores the process's own settings afterwards."""
    logger, dropped = logging.getLogger("great_expectations"), io.StringIO()
    level, show_warning = logger.level, warnings.showwarning
    analytics, os.environ[_ANALYTICS] = os.environ.get(_ANALYTICS), "false"
    with warnings.catch_warnings(action="ignore"), redirect_stdout(dropped), redirect_stderr(dropped):
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)
            del os.environ[_ANALYTICS]
            if analytics is not None:
                os.environ[_ANALYTICS] = analytics
            if warnings.showwarning is not show_warning:
                logging.captureWarnings(False)  # its import turns this on
