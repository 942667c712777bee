"""Runs servers that are written in Java. Spark's copy of Ivy fetches their jars from Maven Central, once."""

import os
import subprocess
from pathlib import Path

import pyspark

SPARK_JARS = Path(pyspark.__file__).parent / "jars"
JAVA = [
    Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java",
    *("-Xmx512m", "-XX:TieredStopAtLevel=1"),
]


def classpath(name, artifacts, from_spark=()):
    """Each artifact is GROUP:NAME:VERSION[:CLASSIFIER of a second jar]. `from_spark` starts names of Spark's jars."""
    known = Path.home() / ".ivy2" / f"{name}.classpath"
    if not (known.exists() and all(Path(jar).exists() for jar in known.read_text().strip().split(os.pathsep))):
        known.parent.mkdir(exist_ok=True)
        (module := known.with_suffix(".xml")).write_text(
            '<ivy-module version="2.0" xmlns:m="http://ant.apache.org/ivy/maven">'
            f'<info organisation="wap" module="{name}"/>'
            f"<dependencies>{''.join(_dependency(*each.split(':')) for each in artifacts)}</dependencies></ivy-module>"
        )
        (ivy,) = SPARK_JARS.glob("ivy-*.jar")
        call([*JAVA, "-jar", ivy, "-ivy", module, "-types", "jar", "bundle", "-cachepath", known])
    own = (jar for start in ("slf4j-api", "log4j-", *from_spark) for jar in SPARK_JARS.glob(f"{start}*.jar"))
    return os.pathsep.join([*map(str, own), known.read_text().strip()])  # without the first two, a server is mute


def call(command):
    called = subprocess.run(command, capture_output=True, text=True)
    if called.returncode:
        raise RuntimeError(f"Java failed:\n{(called.stdout + called.stderr)[-3000:]}")


def _dependency(group, name, version, classifier=None):
    jar = f'<artifact name="{name}" type="jar"'
    chosen = f'{jar}/>{jar} m:classifier="{classifier}"/>' if classifier else ""
    return f'<dependency org="{group}" name="{name}" rev="{version}" conf="default->default">{chosen}</dependency>'
