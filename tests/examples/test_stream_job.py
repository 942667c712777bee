import os
import runpy

import wap


def test_the_streaming_job_completes_a_day_once_the_next_has_begun(checkout, wap_spark):
    project, data, landing = wap.open(checkout.root), checkout.root / "examples/data", checkout.root / "landing"
    project.table("airlines").run(data / "airlines.csv")
    landing.mkdir()
    for age, name in enumerate(("2013-01-02.csv", "2013-01-03.csv"), 1):
        os.utime((data / "flights" / name).rename(landing / name), (age, age))
    start, flights = runpy.run_path(str(checkout.root / "examples/stream_job.py"))["start"], project.table("flights")

    start(wap_spark.newSession(), flights, str(landing), str(checkout.root / "checkpoint")).awaitTermination()

    assert [(signal.rows, signal.complete) for signal in flights.signals()] == [(943, True), (914, False)]
