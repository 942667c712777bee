"""A stream from a Kafka broker, killed at random in each phase of the sink, must publish each good record once.

python -m benchmarks.stream [--kills 20] [--engine spark|embedded]
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from deltalake import DeltaTable
from kafka import KafkaProducer

import wap
from benchmarks.stream.job import GAP_SECONDS, TOPIC
from benchmarks.stream.phases import BEGIN, GAP, PHASES
from benchmarks.stream.records import CONTRACT, Record, chunk, faults_in, is_good
from tests.services.kafka import running_kafka

_AIMS = (GAP, "publish", "audit", "write", "complete")
_POISONED_EVERY, _PATIENCE_SECONDS = 7, 600


class Trial:
    def __init__(self, root: Path, broker: str, producer: KafkaProducer, engine: str, seed: int) -> None:
        self.root, self.chance, self.sent, self.chunks = root, random.Random(seed), list[Record](), 0
        self.seconds = {**dict.fromkeys(PHASES, 0.05), GAP: GAP_SECONDS}  # that each phase last took
        self._producer, self._command = producer, [sys.executable, "-m", "benchmarks.stream.job", root, broker, engine]

    def send(self, *, may_poison: bool = True) -> None:
        records = chunk(self.chunks, self.chance, poisoned=may_poison and self.chunks % _POISONED_EVERY == 1)
        for receipt in [self._producer.send(TOPIC, json.dumps(record).encode()) for record in records]:
            receipt.get(_PATIENCE_SECONDS)
        self.sent, self.chunks = self.sent + records, self.chunks + 1

    @contextmanager
    def job(self) -> Iterator[Iterator[str | None]]:
        """Yields its phases as they begin, and None in between. At the end, Python and the JVM get SIGKILL."""
        (self.root / "phases").write_text("")
        with (self.root / "job.log").open("w") as log:
            process = subprocess.Popen(self._command, stdout=log, stderr=log, start_new_session=True)
        try:
            yield self._phases(process)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def kill_in(self, aim: str, spared: int) -> str:
        """At a random moment of that phase, once `spared` micro-batches have ended. Returns the phase that it hit."""
        with self.job() as phases:
            for phase in phases:
                if phase == aim and spared <= 0:
                    time.sleep(self.chance.uniform(0, self.seconds[aim]))
                    break
                if phase == GAP:
                    spared -= 1
                    self.send()
        return self._told()[-1] if self.is_inside_a_micro_batch() else "between"

    def finish(self) -> int:
        """Drains the topic, repairs what was held while the stream runs, and returns how many incidents that was."""
        orders = wap.open(self.root).table("orders")
        with self.job() as phases:
            self._drain(phases)
            held = len(orders.incidents())
            orders.repair(action="quarantine", by="benchmark")
            self._drain(phases)
        return held

    def is_inside_a_micro_batch(self) -> bool:
        return self._epochs("offsets") > self._epochs("commits")

    def _drain(self, phases: Iterator[str | None]) -> None:
        self.send(may_poison=False)
        for _ in phases:
            if (epochs := self._epochs("commits")) and self._offsets(epochs - 1) == len(self.sent):
                return

    def _epochs(self, log: str) -> int:
        return max((int(file.name) + 1 for file in (self.root / "checkpoint" / log).glob("[0-9]*")), default=0)

    def _offsets(self, epoch: int) -> int:
        last_line = (self.root / "checkpoint/offsets" / str(epoch)).read_text().splitlines()[-1]
        return sum(json.loads(last_line)[TOPIC].values())

    def _told(self) -> list[str]:
        return [BEGIN, *(self.root / "phases").read_text().split("\n")[:-1]]

    def _phases(self, process: subprocess.Popen[bytes]) -> Iterator[str | None]:
        seen, since = 1, time.monotonic()
        while process.poll() is None and time.monotonic() < since + _PATIENCE_SECONDS:
            if len(told := self._told()) > seen:
                if told[seen - 1] != GAP and len(told) == seen + 1:
                    self.seconds[told[seen - 1]] = time.monotonic() - since
                seen, since = seen + 1, time.monotonic()
                yield told[seen - 1]
            else:
                time.sleep(0.01)
                yield None
        raise RuntimeError(f"The job stopped by itself, or is stuck:\n{(self.root / 'job.log').read_text()[-4000:]}")


def run(trial: Trial, kills: int) -> dict[str, object]:
    begun, hit = time.monotonic(), Counter[str]()
    trial.send()
    for kill in range(kills):
        # Two kills in three let the replay end first, and the third falls in the replay where that has the phase.
        phase = trial.kill_in(_AIMS[kill % len(_AIMS)], spared=int(kill % 3 > 0))
        hit[phase] += 1
        print(f"Kill {kill + 1} of {kills}: {phase}", file=sys.stderr)
        trial.send()
    held, orders = trial.finish(), wap.open(trial.root).table("orders")
    published = DeltaTable(trial.root / "warehouse/orders").to_pyarrow_table(columns=["id"])["id"].to_pylist()
    signals, completions = orders.signals(), Counter(c.key for c in orders.changes() if c.batch.startswith("complete-"))
    faults = faults_in(published, trial.sent) | {
        "completed_twice": sum(count > 1 for count in completions.values()),
        "left_incomplete": sum(not each.complete for each in signals[:-2]),  # the watermark is in one of the last two
        "open_incidents": len(orders.incidents()),
    }
    return {
        "kills": kills,
        "inside_a_micro_batch": kills - hit["between"],
        "killed_in": dict(hit),
        "records": len(trial.sent),
        "good": sum(map(is_good, trial.sent)),
        "published": len(published),
        "held_and_repaired": held,
        "partitions_completed": len(completions),
        **faults,
        "exactly_once": not any(faults.values()),
        "seconds": round(time.monotonic() - begun),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--engine", choices=["spark", "embedded"], default="spark", help="the one that audits")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        root = (arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).resolve()
        (root / "signal_tables").mkdir(parents=True)
        (root / "signal_tables/orders.yml").write_text(CONTRACT)
        broker = stack.enter_context(running_kafka(root / "kafka"))
        producer = stack.enter_context(closing(KafkaProducer(bootstrap_servers=broker, linger_ms=50)))
        result = run(Trial(root, broker, producer, arguments.engine, arguments.seed), arguments.kills)
    print(json.dumps({"engine": arguments.engine, "seed": arguments.seed, **result}))
    sys.exit(not result["exactly_once"])


if __name__ == "__main__":
    main()
