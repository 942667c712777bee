"""Promise 11: wap and Spark take turns on one table, and every reader agrees after each step.

WAP_SEEDS=12 WAP_ROUNDS=3 asks for a longer run.
"""

import os

import pytest

from tests.promises.sharing import SharedTable

SEEDS = range(int(os.environ.get("WAP_SEEDS", "2")))
ROUNDS = int(os.environ.get("WAP_ROUNDS", "1"))
SETTINGS = {
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",  # for a VACUUM that keeps nothing
    # The rows are few, so more tasks and generated code would only cost time.
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}


@pytest.fixture
def tuned(spark):
    settings = spark.session.conf
    before = {name: settings.get(name, None) for name in SETTINGS}
    for name, value in SETTINGS.items():
        settings.set(name, value)
    yield spark
    for name, value in before.items():
        if value is None:
            settings.unset(name)
        else:
            settings.set(name, value)


@pytest.mark.parametrize("seed", SEEDS)
def test_spark_and_delta_rs_agree_on_a_table_that_wap_shares(tuned, seed):
    table = SharedTable(tuned, seed)
    try:
        for _ in range(ROUNDS):
            table.round()
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}, after:", *table.told]))
        raise
    print(dict(table.tally))
    assert bool(table.tally["written by Spark"]) == bool(seed % 2)
