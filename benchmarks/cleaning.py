"""How right `wap clean` is: python -m benchmarks.cleaning FOLDER [--tables FOLDER] [--labels ROWS]

FOLDER has a folder for each table, with dirty.csv and clean.csv. `--tables` has Parquet files that need no cleaning.
`--labels` also scores each table with that many rows labelled from its clean copy, and those rows left out.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import pyarrow.parquet as pq

import wap
from benchmarks.damage import Rows, damaged
from tests.features.cleaning import eye_tracking
from wap.features.cleaning.outcome import Cleaning


def read(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def cleaned(data: Any, contract: Mapping[str, Any], labels: Any = None) -> tuple[Cleaning, Rows, float]:
    """With the processor's seconds. `data` may be the rows of a CSV file, with its header."""
    with tempfile.TemporaryDirectory() as name:
        root, start = Path(name), time.process_time()
        (root / "signal_tables").mkdir()
        (root / "signal_tables/t.yml").write_text(json.dumps({k: v for k, v in contract.items() if v is not None}))
        if isinstance(data, list):
            with (root / "in.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(data)
        out = root / "out.csv" if isinstance(data, list) else None
        done = wap.open(root).table("t").clean(root / "in.csv" if out else data, out=out, labels=labels)
        return done, read(out) if out else [], time.process_time() - start


def number(text: str) -> float | str:
    try:
        return float(text) if text[-1:].isdigit() else text
    except ValueError:
        return text


def accuracy(dirty: Rows, clean: Rows, out: Rows) -> tuple[int, float, float]:
    """The changed cells, the share of them that are now right, and the share of wrong cells that are."""
    rows = zip(dirty[1:], clean[1:], out[1:], strict=True)
    cells = [tuple(map(number, each)) for row in rows for each in zip(*row, strict=False)]
    changed = [now == right for sent, right, now in cells if now != sent]
    wrong = sum(sent != right for sent, right, _ in cells)
    return len(changed), sum(changed) / len(changed) if changed else 1, sum(changed) / wrong if wrong else 1


def types(names: Sequence[str], clean: Rows) -> dict[str, str]:
    """Those that a person who knows the data would state."""
    found = {}
    for name, *cells in zip(names, *clean[1:], strict=True):
        values = [number(cell) for cell in cells if cell]
        is_number = all(isinstance(value, float) for value in values)
        found[name] = "string" if not is_number else "double" if any("." in cell for cell in cells) else "bigint"
    return found


def report(label: str, dirty: Rows, clean: Rows, contract: Mapping[str, Any]) -> None:
    done, out, seconds = cleaned(dirty, contract)
    changed, precision, recall = accuracy(dirty, clean, out)
    scores = f"{precision:>11.3f}{recall:>8.3f}{f1(precision, recall):>7.3f}"
    print(
        f"{label:<44}{len(done.recipe):>6}{changed:>9,}{scores}{seconds:>9.1f}",
        flush=True,
    )


def f1(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if recall else 0


def labelled(dirty: Rows, clean: Rows, rows: Sequence[int], detail: str) -> Iterator[dict[str, Any]]:
    """Labels rows as someone who has the clean copy would: as a whole, by their wrong cells, or with corrections."""
    for row in rows:
        cells = zip(dirty[0], dirty[row], clean[row], strict=True)
        wrong = {name: right for name, sent, right in cells if number(sent) != number(right)}
        yield {"row": row, "label": "wrong" if wrong and detail == "rows" else "right"}
        for name, right in wrong.items() if detail != "rows" else ():
            yield {"row": row, "label": "wrong", "column": name, "value": right if detail == "values" else None}


def report_labelled(name: str, dirty: Rows, clean: Rows, count: int, seeds: int, detail: str) -> None:
    scores = []
    for seed in range(seeds):
        rows = random.Random(seed).sample(range(1, len(dirty)), count)
        _, out, _ = cleaned(dirty, {}, labelled(dirty, clean, rows, detail))
        _, precision, recall = accuracy(*([r for n, r in enumerate(t) if n not in rows] for t in (dirty, clean, out)))
        scores.append((precision, recall, f1(precision, recall)))
    precisions, recalls, f1s = zip(*scores, strict=True)
    means = f"{mean(precisions):>26.3f}{mean(recalls):>8.3f}{mean(f1s):>7.3f}"
    print(f"{f'{name}, labels of {detail}':<44}{means}  least: {min(precisions):.3f}, F1 {min(f1s):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the damage")
    parser.add_argument("--labels", type=int, default=0, metavar="ROWS")
    parser.add_argument("--draws", type=int, default=5, help="of the labelled rows")
    given = parser.parse_args()
    print(f"{'':<44}{'steps':>6}{'changed':>9}{'precision':>11}{'recall':>8}{'F1':>7}{'CPU s':>9}")
    for folder in sorted(path.parent for path in given.folder.glob("*/dirty.csv")):
        dirty, clean = read(folder / "dirty.csv"), read(folder / "clean.csv")
        report(f"{folder.name}, empty contract", dirty, clean, {})
        report(f"{folder.name}, types", dirty, clean, {"columns": types(dirty[0], clean)})
        report(f"{folder.name}, clean copy", clean, clean, {})
        report(f"{folder.name}, clean copy damaged", damaged(clean, given.seed), clean, {})
        for detail in ("rows", "cells", "values") if given.labels else ():
            report_labelled(folder.name, dirty, clean, given.labels, given.draws, detail)
    for path in sorted(given.tables.glob("*.parquet")) if given.tables else ():
        done, _, seconds = cleaned(path, {})
        changed = sum(step.changes.rows for step in done.recipe if step.changes)
        print(f"{f'{path.stem}, {done.rows:,} rows':<44}{len(done.recipe):>6}{changed:>9,}{seconds:>35.1f}", flush=True)
        first = next(pq.ParquetFile(path).iter_batches(3000))
        kept = [field.name for field in first.schema if "timestamp" not in str(field.type)]  # spelt anew on writing
        clean = [kept, *(["" if v is None else str(v) for v in row.values()] for row in first.select(kept).to_pylist())]
        report(f"{path.stem}, first rows damaged", damaged(clean, given.seed), clean, {})
    done, _, seconds = cleaned(eye_tracking.recording(rows=20_000), eye_tracking.contract())
    print(f"{'eye tracking, 20,000 rows':<44}{len(done.recipe):>6}{seconds:>44.1f}")


if __name__ == "__main__":
    main()
