"""A streaming job for spark-submit: sends each file of flights that lands in a folder through wap, exactly once."""

import argparse

from pyspark.sql import SparkSession
from pyspark.sql.streaming import StreamingQuery

import wap

COLUMNS = """
    day date, dep_time bigint, sched_dep_time bigint, dep_delay bigint, arr_time bigint, sched_arr_time bigint,
    arr_delay bigint, carrier string, flight bigint, tailnum string, origin string, dest string, air_time bigint,
    distance bigint, hour bigint, minute bigint, time_hour timestamp
"""


def start(spark: SparkSession, flights: wap.Table, landing: str, checkpoint: str) -> StreamingQuery:
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")  # where `day` begins and ends
    events = spark.readStream.option("maxFilesPerTrigger", 1).csv(landing, COLUMNS, header=True)
    # A day's flights are few, so they are audited sooner in the driver than by the cluster.
    writer = flights.stream(events, checkpoint=checkpoint, event_time="time_hour", lateness="2h", engine="embedded")
    return writer.trigger(availableNow=True).start()  # without a trigger, it runs until it is stopped


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("landing", help="a folder of CSV files, such as examples/data/flights")
    parser.add_argument("checkpoint", help="a folder in which Spark keeps its place")
    call, session = parser.parse_args(), SparkSession.builder.appName("flights").getOrCreate()
    session.sparkContext.setLogLevel("WARN")
    start(session, wap.open().table("flights"), call.landing, call.checkpoint).awaitTermination()
