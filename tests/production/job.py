"""A job that stages, audits and then either merges or rewrites. It prints what it finds as JSON."""

import json
import sys

from pyspark.sql import SparkSession

import wap

spark = SparkSession.builder.getOrCreate()
spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")


def orders(first, last, amount="5"):
    day = "date_add(DATE '2024-03-01', CAST(id % 2 AS INT)) AS day"
    return spark.range(first, last, numPartitions=2).selectExpr(
        day, "id", "'1' AS zip", f"CAST({amount} AS DECIMAL(10, 2)) AS amount"
    )


project, found = wap.open(sys.argv[1]), {}
table = project.table("orders")
try:
    table.run(orders(0, 4, "id"))
except wap.Held as held:
    found["held"] = [check.sample[0].row["id"] for check in held.report.held[0].checks if check.sample]
if "clustered" in project.table_names():
    spark.sql(
        "CREATE TABLE clustered (day DATE, id BIGINT, zip STRING, amount DECIMAL(10, 2)) USING delta CLUSTER BY (day)"
    )
    project.table("clustered").run(orders(0, 2))
    found["clustered"] = sorted(row.id for row in spark.table("clustered").collect())
else:
    table.run(orders(2, 6), mode="merge")
found["zone"] = spark.conf.get("spark.sql.session.timeZone")
print(json.dumps(found))
