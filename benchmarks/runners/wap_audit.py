"""wap's audit of a staged batch: its time once warm, and the memory that it takes."""

import json
import re
import sys
import time
from pathlib import Path

import wap
from benchmarks.timing import delta_session, seconds


def peak_megabytes() -> int:
    # Linux only. getrusage would report the parent's peak, which a child inherits.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def main(engine: str, project: str, batch: str, repeats: str, heap: str = "4g") -> dict:
    session = delta_session(**{"spark.driver.memory": heap}) if engine == "spark" else None
    table = wap.open(project, engine=engine).table("flights")

    def audit() -> None:
        report = table.audit(batch)
        broken = [c for p in report.partitions for c in p.checks if c.holds and c.check != "anomaly"]
        assert not broken, broken[0]

    audit()
    began = time.process_time()
    figures = {"seconds": seconds(audit, int(repeats))}
    figures["python_cpu_seconds"] = round((time.process_time() - began) / int(repeats), 1)
    figures["python_peak_mb"] = peak_megabytes()
    if session:
        session._jvm.System.gc()
        runtime = session._jvm.Runtime.getRuntime()
        figures["jvm_retained_mb"] = (runtime.totalMemory() - runtime.freeMemory()) // 2**20
    return figures


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
