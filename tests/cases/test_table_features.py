"""Cases 25 to 27. Spark makes the tables, and the embedded engine must refuse them."""

from tests.playground import D1, D2, orders
from tests.spark_tables import COLUMNS, SparkTable


def refused(play, feature, *arguments):
    result = play.wap(*arguments, "--engine", "embedded")
    return result.status == 2 and feature in result.err and "--engine spark" in result.err


def test_25_column_mapping_gives_the_true_keys_and_values(spark):
    mapped = SparkTable(spark, spark.root / "mapped").create(
        columns=COLUMNS.replace("zip", "code"), columnMapping_mode="name"
    )
    mapped.insert([1], [2]).sql("ALTER TABLE {} RENAME COLUMN code TO zip")
    spark.contract("taken", location="mapped")

    assert refused(spark, "columnMapping", "run", "orders", mapped.path)
    assert refused(spark, "columnMapping", "adopt", "taken")
    assert [spark.wap(*call).status for call in (("run", "orders", mapped.path), ("adopt", "taken"))] == [0, 0]

    assert sorted(spark.published(), key=lambda row: row["id"]) == orders({D1: [1], D2: [2]}).to_pylist()
    assert list(spark.signals("taken")) == [str(D1), str(D2)]
    spark.send(orders({D1: [3]}), "taken")
    mapped.sql("UPDATE {} SET zip = 'x' WHERE id = 2")
    assert [tuple(row) for row in spark.table("taken").read().select("day", "id", "zip").collect()] == [
        (D1, 3, "10001")
    ]


def test_26_a_row_deleted_by_a_vector_stays_deleted_once_vectors_are_switched_off(spark):
    source = SparkTable(spark, spark.root / "source").create(enableDeletionVectors="true").insert([1, 2, 3, 4])
    source.sql("DELETE FROM {} WHERE id = 2")
    source.sql("ALTER TABLE {} SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'false')")

    assert refused(spark, "deletionVectors", "run", "orders", source.path)
    assert spark.wap("run", "orders", source.path).json["partitions"][0]["rows"] == 3
    assert spark.ids() == {D1: [1, 3, 4]}


def test_27_a_file_that_has_a_vector_is_replaced_for_every_reader_and_comes_back_without_the_row(spark):
    table = SparkTable(spark).create(enableDeletionVectors="true").insert([1, 2, 3, 4])
    table.sql("DELETE FROM {} WHERE id = 2")
    assert spark.wap("adopt", "orders").json["partitions"][0]["rows"] == 3
    call = ("run", "orders", spark.csv(orders({D1: [9]})), "--partition", f"day={D1}")

    assert refused(spark, "deletionVectors", *call)
    assert spark.wap(*call).status == 0

    assert table.ids() == spark.ids() == {D1: [9]}
    spark.table().rollback(partition={"day": D1})
    assert spark.ids() == {D1: [1, 3, 4]}
