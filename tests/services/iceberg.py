"""Iceberg's own REST catalog server, and a Spark with Iceberg's own runtime. Ivy fetches their jars, once."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.services.java import JAVA, SPARK_JARS, classpath
from tests.services.process import HOST, Server, free_ports, listens

VERSION = "1.12.0"
_SERVER = [
    f"org.apache.iceberg:iceberg-core:{VERSION}:tests",  # it has the servlet
    "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.15",
    "org.xerial:sqlite-jdbc:3.54.1.0",
]
_MAIN = """
package org.apache.iceberg.rest;

import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.CatalogUtil;
import org.eclipse.jetty.ee10.servlet.*;

public class Main {
  public static void main(String[] args) throws Exception {
    var database = "jdbc:sqlite:" + args[2] + "/catalog.db";
    var settings = Map.of("uri", database, "warehouse", "file://" + args[2], "clients", "1");
    var hadoop = new org.apache.hadoop.conf.Configuration();
    var catalog = CatalogUtil.loadCatalog("org.apache.iceberg.jdbc.JdbcCatalog", "rest", settings, hadoop);
    var handler = new ServletContextHandler();
    handler.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new org.eclipse.jetty.server.Server(new InetSocketAddress(args[0], Integer.parseInt(args[1])));
    server.setHandler(handler);
    server.start();
    server.join();
  }
}
"""


@contextmanager
def running_rest_catalog(folder):
    """Yields its address. Its tables' files are in the folder."""
    (port,) = free_ports(1)
    (main := folder / "Main.java").write_text(_MAIN)
    jars = classpath(f"iceberg-rest-{VERSION}", _SERVER, ["hadoop-client-", "commons-logging", "jcl-over-slf4j"])
    with Server([*JAVA, "-cp", jars, main, HOST, port, folder], folder / "log", lambda: listens(port)):
        yield f"http://{HOST}:{port}"


@contextmanager
def running_iceberg_spark(address, log):
    """Yields a function that runs SQL, in a process that has the REST catalog as `lake` and knows nothing of wap."""
    with log.open("w") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen(
            [sys.executable, "-m", __name__, address], cwd=Path(__file__).parents[2], **pipes
        ) as spark:

            def sql(statement):
                print(json.dumps(statement), file=spark.stdin, flush=True)
                answer = next((line for line in spark.stdout if line.startswith("=")), None)
                assert answer, log.read_text()[-3000:]
                rows = json.loads(answer[1:])
                assert isinstance(rows, list), rows
                return rows

            yield sql


def _answer(address):
    from pyspark.sql import SparkSession

    (core,) = SPARK_JARS.glob("spark-core_*.jar")
    scala, _, release = core.stem.removeprefix("spark-core_").partition("-")
    settings = {
        "spark.jars.packages": f"org.apache.iceberg:iceberg-spark-runtime-{release[:3]}_{scala}:{VERSION}",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "rest",
        "spark.sql.catalog.lake.uri": address,
        "spark.sql.catalog.lake.io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
        "spark.sql.catalog.lake.cache-enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.ui.enabled": "false",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    for line in sys.stdin:
        try:
            rows = [json.loads(row) for row in session.sql(json.loads(line)).toJSON().collect()]
        except Exception as error:
            rows = str(error)[:3000]
        print(f"\n={json.dumps(rows)}", flush=True)
    session.stop()


if __name__ == "__main__":
    _answer(sys.argv[1])
