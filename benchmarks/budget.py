"""Five ways to audit a stream of windows with faults in it: the latency of each, and what each holds.

python -m benchmarks.budget [TABLE.parquet ...] [--rows 3000000] [--windows 45] [--share 0.35] [--seed 0]
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wap
from benchmarks.windows import Window, days_of, suite_for, windows_of
from benchmarks.workload import flights
from wap.adapters.staging.sealed import seal
from wap.adapters.storage.parquet import write_partitions
from wap.core.model.batch import Batch
from wap.features.budget.choice import Choice, Situation, choose, within
from wap.features.budget.scheduler import scheduler_for
from wap.features.diagnosis import diagnose
from wap.gate.audit import audit
from wap.gate.publish.publish import Request, publish

METHODS = ("light", "heavy", "sample", "risk_naive", "adaptive")
_TABLE, _HISTORY, _SAMPLED = "stream", 21, 0.1


def by_load_alone(situation: Situation) -> Choice:
    """All of the budget, always, on what has paid best. It sees the size of a window, and no sign of risk."""
    blind = [each._replace(drift=0, record=each.record._replace(heat=0)) for each in situation.options]
    spare = max(situation.seconds - situation.spent - situation.cost(situation.hard), 0)
    return Choice(0, 0, spare, within(replace(situation, options=blind), spare, 0))


class Gate:
    """One method's project."""

    def __init__(self, root: Path, budget: str | None, controller=choose) -> None:
        contract = {"partition_by": ["day"], "key": ["id"], "suites": [_TABLE], "anomalies": {"min_history": _HISTORY}}
        contract |= {"budget": {"time": budget, "soft": [_TABLE]}} if budget else {}
        _write(root / f"signal_tables/{_TABLE}.yml", contract)
        self.root, self._project, self._controller = root, wap.open(root, engine="embedded"), controller
        self.table = self._project.table(_TABLE)

    def copied(self, root: Path, budget: str | None, controller=choose) -> "Gate":
        shutil.copytree(self.root, root, copy_function=_link_rows)
        return Gate(root, budget, controller)

    def judge(self, staged: Path, rows: pa.Table, *, is_faulty: bool, goes_on: bool = True) -> dict:
        """Times the audit, then publishes and settles. A hold is given up if it was right, and overridden if not."""
        ctx, id_ = self._project.context(_TABLE), staged.name
        scheduler = partial(scheduler_for, controller=self._controller)
        ctx = replace(ctx, extensions=replace(ctx.extensions, scheduler=scheduler))
        shutil.copytree(staged, ctx.layout.staging(_TABLE) / id_, copy_function=_link_rows)
        stated = (_TABLE, id_, id_, "a window", None, rows.schema, ("day",), frozenset(), len(rows), id_)
        batch = ctx.ledger.batches.add(Batch(*stated, datetime.now(UTC)))
        start = _clocks()
        done = audit.audit(ctx, batch, {})
        wall, cpu = _clocks() - start
        held = any(each.held for each in done.partitions.values())
        seen = {"held": held, "wall": wall, "cpu": cpu, "withdrawn": False}
        seen["controller"] = sum(each.controller_seconds for each in self.table.budget(id_))
        if goes_on and not held:
            publish(Request(ctx, batch, done))
            seen["withdrawn"] = bool(self.table.settle().held)
        if (held or seen["withdrawn"]) and (is_faulty or not goes_on):
            self.table.discard(id_, by="benchmark", reason="damaged")
        elif held or seen["withdrawn"]:
            self.table.override(id_, partition={"day": rows["day"][0].as_py()}, by="benchmark", reason="real")
            self.table.settle()
        return seen


def replay(real: pa.Table, folder: Path, rows: int, windows: int, share: float, seed: int) -> list[dict]:
    days = days_of(real)
    for name in ("first", "sample"):
        _write(folder / name / f"expectations/{_TABLE}.json", {"name": _TABLE, "expectations": suite_for(days)})
    gates, warm, found = {"first": Gate(folder / "first", "1h"), "sample": Gate(folder / "sample", None)}, [], []
    for number, window in enumerate(windows_of(days, rows, _HISTORY, windows, seed)):
        if number == _HISTORY:
            first, budget = gates.pop("first"), f"{share * np.median(warm[-10:]) * window.peak * 1000:.0f}ms"
            print(f"The budget is {budget}", file=sys.stderr)
            stated = {"light": ["0"], "heavy": [None], "risk_naive": [budget, by_load_alone], "adaptive": [budget]}
            gates |= {name: first.copied(folder / name, *own) for name, own in stated.items()}
        seen = _in_turn(gates, window, folder / "staged", number)
        if number < _HISTORY:
            warm.append(seen["first"]["wall"] / len(window.rows))
        else:
            found.append({"fault": window.fault, "warned": window.warned, **seen})
        told = (f"{name} {seen[name]['wall']:.2f}{'*' * seen[name]['held']}" for name in gates)
        print(f"{number + 1:3} {window.fault or 'clean':20} {'  '.join(told)}", file=sys.stderr, flush=True)
    return found


def _in_turn(gates: dict[str, Gate], window: Window, folder: Path, turn: int) -> dict[str, dict]:
    """Another goes first each time. The rows are in a random order, so the first tenth is a uniform sample."""
    parts, staged = {False: window.rows, True: window.rows.slice(0, round(len(window.rows) * _SAMPLED))}, {}
    for sampled, rows in parts.items():
        staged[sampled] = folder / uuid.uuid4().hex
        write_partitions(rows.to_batches(65_536), staged[sampled], ["day"])
        seal(staged[sampled], rows.schema, ["day"], {})
    names = np.roll(list(gates), turn).tolist()
    return {
        name: gates[name].judge(
            staged[name == "sample"], parts[name == "sample"], is_faulty=bool(window.fault), goes_on=name != "light"
        )
        for name in names
    }


def figures(found: list[dict]) -> dict:
    told = defaultdict(dict)
    faulty = [each for each in found if each["fault"]]
    for name in METHODS:
        caught, held = (sum(each[name]["held"] for each in some) for some in (faulty, found))
        for figure, clock, rank in (("p95", "wall", 95), ("p50", "wall", 50), ("p95_cpu", "cpu", 95)):
            told[name][figure] = round(1000 * float(np.percentile([each[name][clock] for each in found], rank)))
        told[name] |= {
            "f1": round(2 * caught / max(held + len(faulty), 1), 3),
            "caught": caught,
            "false": held - caught,
        }
        told[name]["caught_unwarned"] = sum(each[name]["held"] for each in faulty if not each["warned"])
        told[name]["caught_later"] = sum(each[name]["withdrawn"] for each in faulty)
    spent = (sum(each["adaptive"][clock] for each in found) for clock in ("controller", "wall"))
    unwarned = sum(not each["warned"] for each in faulty)
    return {
        **told,
        "controller_share": round(next(spent) / next(spent), 4),
        **{f"{each}_ratio": round(told["adaptive"][each] / told["heavy"][each], 3) for each in ("p95", "p95_cpu")},
        "windows": {"all": len(found), "faulty": len(faulty), "unwarned": unwarned},
    }


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def _write(path: Path, document: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def _link_rows(source: str, target: str) -> None:
    (os.link if source.endswith(".parquet") else shutil.copy)(source, target)


def main(tables: list[Path], **settings) -> dict:
    """Only the verdict is timed. A budget would also put off the diagnosis of a hold, which would flatter it."""
    found = []
    for path in tables or [None]:
        with tempfile.TemporaryDirectory() as folder, patch.object(diagnose, "diagnose", return_value={}):
            own = replay(pq.read_table(path) if path else flights(), Path(folder), **settings)
        if len(tables) > 1:
            print(path.stem, json.dumps(figures(own)), flush=True)
        found += own
    return figures(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", type=Path, help="Parquet files with a date or a time; by default, flights")
    parser.add_argument("--rows", type=int, default=3_000_000, help="in a usual window")
    parser.add_argument("--windows", type=int, default=45, help=f"that are judged, after {_HISTORY} of history")
    parser.add_argument("--share", type=float, default=0.35, help="the budget, over a full audit of a large window")
    parser.add_argument("--seed", type=int, default=0)
    print(json.dumps(main(**vars(parser.parse_args()))))
