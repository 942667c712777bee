"""Replays the JHU CSSE COVID-19 daily reports into one table: python -m benchmarks.replay FOLDER

FOLDER is as for benchmarks.jhu. A held day gets one approval of an adaptation, and an override if its rows are then
held as unusual. In the end every value is compared with what the csv module reads in its file.
"""

import csv
import json
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any

import wap
from benchmarks.jhu import is_same

CONTRACTS: dict[str, dict[str, Any]] = {
    "no stated columns": {"partition_by": ["day"]},
    "stated types": {
        "partition_by": ["day"],
        "columns": {"Last Update": "timestamp", **dict.fromkeys(("Confirmed", "Deaths", "Recovered"), "bigint")},
    },
}
# The answer key: each later name, with the one that consumers know.
FIRST_NAMES = {
    "Province_State": "Province/State",
    "Country_Region": "Country/Region",
    "Last_Update": "Last Update",
    "Lat": "Latitude",
    "Long_": "Longitude",
    "Incident_Rate": "Incidence_Rate",
    "Case_Fatality_Ratio": "Case-Fatality_Ratio",
}


def by_day(paths: Sequence[Path]) -> dict[date, Path]:
    return dict(sorted((datetime.strptime(path.stem, "%m-%d-%Y").date(), path) for path in paths))


def send(table: Any, day: date, path: Path) -> tuple[int, int]:
    """Returns the approvals and the overrides that it took."""
    try:
        table.run(path, partition={"day": day})
        return 0, 0
    except wap.Held as held:
        failed = [check for check in held.report.partitions[0].checks if check.holds]
    if approvals := int(any(check.check != "anomaly" for check in failed)):
        table.repair(by="the benchmark", plan=table.repair(dry_run=True).preview)
    for incident in (left := table.incidents()):
        checks = table.audit(incident.batch).partitions[0].checks
        if stuck := [check.message for check in checks if check.holds and check.check != "anomaly"]:
            raise SystemExit(f"{day} is still held: {stuck}")
        table.override(incident.batch, partition={"day": day}, by="the benchmark", reason="as it was reported")
    return approvals, len(left)


def lost_values(table: Any, day: date, path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    published = table.read(day=day).to_pylist()
    if len(published) != len(rows):
        yield f"{day} has {len(published)} rows, and its file {len(rows)}"
    for row, texts in zip(published, rows, strict=False):
        for name, text in zip((FIRST_NAMES.get(name, name) for name in header), texts, strict=True):
            lost_zero = isinstance(row[name], int | float) and text[:1] == "0" and text[1:2].isdigit()
            if lost_zero or not is_same(row[name], text):
                yield f"{day}: {name} is {row[name]!r}, and the file has {text!r}"


def replay(project: Path, contract: dict[str, Any], files: dict[date, Path]) -> dict[str, Any]:
    (project / "signal_tables").mkdir(exist_ok=True)
    (project / "signal_tables/reports.yml").write_text(json.dumps(contract))
    table = wap.open(project).table("reports")
    decisions = {str(day): send(table, day, path) for day, path in files.items()}
    return {
        "published": len(table.signals()),
        "approvals": [day for day, (approvals, _) in decisions.items() if approvals],
        "overrides": [day for day, (_, overrides) in decisions.items() if overrides],
        "columns": table.read().column_names,
        "lost": [fault for day, path in files.items() for fault in lost_values(table, day, path)],
        "changes": {dict(v.key.parts)["day"]: list(map(str, v.changes)) for v in table.schemas() if v.follows},
    }


def main(folder: Path) -> bool:
    logging.getLogger("wap").setLevel(logging.ERROR)
    files, all_right = by_day(list(folder.glob("*.csv"))), True
    for terms, contract in CONTRACTS.items():
        with tempfile.TemporaryDirectory() as project:
            found = replay(Path(project), contract, files)
        print(f"With {terms}: {found['published']} of {len(files)} days published, {len(found['lost'])} values lost")
        for day, changes in found.pop("changes").items():
            print(f"  {day}: {'; '.join(changes)}")
        print(json.dumps({**found, "lost": found["lost"][:5]}), flush=True)
        all_right &= found["published"] == len(files) > 0 and not found["lost"]
    return all_right


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else 0 if main(Path(sys.argv[1])) else 1)
