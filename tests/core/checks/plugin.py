"""A team's custom expectations. The tests copy this file into a project."""

from great_expectations.execution_engine import PandasExecutionEngine, SparkDFExecutionEngine
from great_expectations.expectations import ExpectColumnMaxToBeBetween
from great_expectations.expectations.expectation import ColumnMapExpectation
from great_expectations.expectations.metrics import ColumnMapMetricProvider, column_condition_partial


def ends_in_even_digit(value):
    return str(value)[-1] in "02468"


class Even(ColumnMapMetricProvider):
    condition_metric_name = "column_values.wap_test_even"

    @column_condition_partial(engine=PandasExecutionEngine)
    def _pandas(cls, column, **kwargs):
        print("checking", column.tolist())
        return column.apply(ends_in_even_digit).astype(bool)

    @column_condition_partial(engine=SparkDFExecutionEngine)
    def _spark(cls, column, **kwargs):
        from pyspark.sql.functions import udf

        return udf(ends_in_even_digit, "boolean")(column)


class Short(ColumnMapMetricProvider):
    condition_metric_name = "column_values.wap_test_short"

    @column_condition_partial(engine=PandasExecutionEngine)
    def _pandas(cls, column, **kwargs):
        return column.apply(int) < 100


class Positive(ColumnMapMetricProvider):
    condition_metric_name = "column_values.wap_test_positive"

    @column_condition_partial(engine=SparkDFExecutionEngine)
    def _spark(cls, column, **kwargs):
        return column > 0


class ExpectColumnValuesToBeEven(ColumnMapExpectation):
    map_metric = Even.condition_metric_name


class ExpectColumnValuesToBeShortInPandas(ColumnMapExpectation):
    map_metric = Short.condition_metric_name


class ExpectColumnValuesToBePositiveOnSpark(ColumnMapExpectation):
    map_metric = Positive.condition_metric_name


class ExpectSmallIds(ExpectColumnMaxToBeBetween):
    column: str = "id"
    max_value: float = 3
