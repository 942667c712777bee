from datetime import date, timedelta

import pyarrow as pa
import pytest

from wap.core.profile.sample import SAMPLE_ROWS


def jobs_in_an_audit(spark, partitions, rules, rows):
    spark.contract(
        columns=None, key=["id"], anomalies=True, rules={f"rule_{n}": f"id > {-n - 1}" for n in range(rules)}
    )
    days = [date(2024, 1, 1) + timedelta(day) for day in range(partitions) for _ in range(rows)]
    table = spark.table()
    batch = table.write(pa.table({"day": days, "id": range(len(days))}))
    scheduler = spark.session.sparkContext._jsc.sc().dagScheduler()
    before = scheduler.numTotalJobs()
    assert table.audit(batch).passed
    return scheduler.numTotalJobs() - before


@pytest.mark.parametrize("rows", [10, 2 * SAMPLE_ROWS], ids=["read whole", "sampled"])
def test_the_number_of_spark_jobs_grows_with_neither_partitions_nor_row_level_checks(spark, rows):
    few = jobs_in_an_audit(spark, partitions=2, rules=1, rows=rows)
    assert few > 0
    assert jobs_in_an_audit(spark, partitions=60, rules=1, rows=rows) == few
    assert jobs_in_an_audit(spark, partitions=2, rules=60, rows=rows) == few
