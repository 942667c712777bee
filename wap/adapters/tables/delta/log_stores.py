"""Finds the log store with which Spark would commit to S3, and refuses one that can lose commits."""

from collections.abc import Mapping

from pyspark.sql import SparkSession

from wap.adapters.spark.session import is_remote

SETTING = "spark.delta.logStore.s3a.impl"
_DEFAULT = "io.delta.storage.S3SingleDriverLogStore"
# Delta's own that look and then put, or rename. Either is no compare-and-swap on S3.
_UNSAFE = {f"{kind}LogStore" for kind in ("S3SingleDriver", "HDFS", "Local", "Azure", "GCS")}


def log_store_fault(session: SparkSession) -> str | None:
    """Returns, in words, why the session may not commit to S3."""
    if is_remote(session):
        return "a Spark Connect session does not tell which log store its server uses"
    # Delta reads the settings that the context started with, whatever the session has been told since.
    return fault_in(dict(session.sparkContext.getConf().getAll()))


def fault_in(settings: Mapping[str, str]) -> str | None:
    def stated(key: str) -> str:
        return settings.get(key, settings.get(key.removeprefix("spark."), "")).strip()

    store = stated("spark.delta.logStore.class")
    if not store or store.endswith(".DelegatingLogStore"):
        store = stated(SETTING) or _DEFAULT
    is_unsafe = store.rpartition(".")[2] in _UNSAFE
    return f"its log store on S3, {store}, loses commits when two drivers race" if is_unsafe else None
