"""What is published is exactly what was audited."""

from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import wap
from tests.playground import D1, orders

POSITIVE = {"positive": "amount > 0"}


def test_one_batch_id_cannot_take_two_contents(play):
    assert play.wap("write", "orders", play.csv(orders({D1: [1]})), "--batch-id", "b1").json["batch"] == "b1"

    second = play.wap("write", "orders", play.csv(orders({D1: [2]})), "--batch-id", "b1")

    assert second.status == 2
    assert "content differs" in second.err
    assert play.wap("audit", "orders", "b1").status == 0
    assert play.wap("publish", "orders", "b1").status == 0
    assert play.ids() == {D1: [1]}
    assert len(play.staged_batches()) == 1


def test_frames_under_one_batch_id_are_compared_by_their_rows(play):
    table, tags = play.table(), pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int64()))
    rows = orders({D1: [1, 2]}).append_column("tags", tags)
    table.write(play.native(rows), batch_id="b1")

    assert table.write(play.native(rows.take([1, 0])), batch_id="b1") == "b1"
    with pytest.raises(wap.UsageError, match="content differs"):
        table.write(play.native(rows.take([0, 0])), batch_id="b1")
    assert len(play.staged_batches()) == 1


def test_an_arrow_source_is_read_once(play):
    class Fickle:
        readings = 0

        def __arrow_c_stream__(self, requested_schema=None):
            self.readings += 1
            return orders({D1: [1]}, amount=5 if self.readings == 1 else -5).__arrow_c_stream__()

    play.contract(rules=POSITIVE)
    play.table().run(Fickle())
    assert [row["amount"] for row in play.published()] == [5]


@pytest.mark.parametrize("type_", ["decimal(10,2)", "string"], ids=["as it is", "through a checked cast"])
def test_a_dataframe_is_read_once(spark, type_):
    from pyspark.sql.functions import udf

    marker = spark.root / "was_read"

    def amount(_):
        value = Decimal(-5 if marker.exists() else 5)
        marker.touch()
        return str(value) if type_ == "string" else value

    spark.contract(rules=POSITIVE)
    spark.table().run(spark.native(orders({D1: [1]})).withColumn("amount", udf(amount, type_)("id")))
    assert [row["amount"] for row in spark.published()] == [5]


def test_overwriting_a_file_after_the_write_changes_nothing(play):
    play.contract(rules=POSITIVE)
    batch = play.wap("write", "orders", play.csv(orders({D1: [1]}))).json["batch"]
    play.wap("audit", "orders", batch)
    play.csv(orders({D1: [1]}, amount=-5))

    assert play.wap("publish", "orders", batch).status == 0
    assert [row["amount"] for row in play.published()] == [5]


@pytest.mark.parametrize("changed", ["contract", "suite"])
def test_terms_that_changed_after_the_audit_bring_a_new_audit(embedded, changed):
    embedded.contract(suites=["orders"])
    embedded.suite(("expect_column_to_exist", {"column": "id"}))
    table = embedded.table()
    batch = table.write(orders({D1: [1]}, amount=-5))
    assert table.audit(batch).passed
    if changed == "contract":
        embedded.contract(suites=["orders"], rules=POSITIVE)
    else:
        embedded.suite(("expect_column_values_to_be_between", {"column": "amount", "min_value": 0}))

    assert table.publish(batch).held
    assert embedded.published() == []


def test_a_batch_that_was_never_audited_is_audited_before_it_is_published(embedded):
    embedded.contract(rules=POSITIVE)
    table = embedded.table()
    assert table.publish(table.write(orders({D1: [1]}, amount=-5))).held
    assert embedded.published() == []


def test_a_staging_table_that_someone_wrote_to_is_not_published_and_can_be_sent_again(embedded):
    source = embedded.csv(orders({D1: [1]}))
    batch = embedded.wap("write", "orders", source).json["batch"]
    embedded.wap("audit", "orders", batch)
    write_deltalake(embedded.staged_batches()[0], orders({D1: [2]}, amount=-5), mode="append")

    refused = embedded.wap("publish", "orders", batch)

    assert (refused.status, embedded.published()) == (2, [])
    assert "no longer as wap wrote it" in refused.err
    assert embedded.wap("run", "orders", source).status == 0
    assert embedded.ids() == {D1: [1]}
