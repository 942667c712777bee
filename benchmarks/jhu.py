"""Checks that the JHU CSSE COVID-19 daily reports are read right: python -m benchmarks.jhu FOLDER

FOLDER holds files of csse_covid_19_daily_reports, from github.com/CSSEGISandData/COVID-19. Each is published to a table
of its own, and every value is compared with what the csv module reads there.
"""

import csv
import json
import logging
import sys
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import wap
from wap.core.errors import WapError

TYPES = {
    **dict.fromkeys(("Last Update", "Last_Update"), "timestamp"),
    **dict.fromkeys(("Confirmed", "Deaths", "Recovered", "Active"), "bigint"),
    **dict.fromkeys(("Latitude", "Longitude", "Lat", "Long_"), "double"),
    **dict.fromkeys(("Incidence_Rate", "Incident_Rate", "Case-Fatality_Ratio", "Case_Fatality_Ratio"), "double"),
}
DATES = ["%m/%d/%Y", "%m/%d/%y"]


def moment(text: str) -> datetime:
    if "/" not in text:
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    month, day, year, *clock = map(int, text.replace("/", " ").replace(":", " ").split())
    return datetime(2000 + year % 100, month, day, *clock, tzinfo=UTC)


def is_same(value: object, text: str) -> bool:
    match value:
        case None:
            return text == ""
        case datetime():
            return value == moment(text)
        case int():
            return value == Decimal(text)
        case float():
            return value == float(text)
    return value == text != ""


def fault(path: Path, *, stated: bool) -> str | None:
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    types = {name: TYPES.get(name, "string") for name in header}
    contract = {"anomalies": False, **({"columns": types, "format": {"dates": DATES}} if stated else {})}
    with tempfile.TemporaryDirectory() as project:
        (Path(project) / "signal_tables").mkdir()
        (Path(project) / "signal_tables/reports.yml").write_text(json.dumps(contract))
        table = wap.open(project).table("reports")
        try:
            table.run(path)
        except (WapError, wap.Held) as error:
            return str(error)
        published = table.read()
    if (published.column_names, len(published)) != (header, len(rows)):
        return f"it has {len(published)} rows of {published.column_names}"
    for number, (row, texts) in enumerate(zip(published.to_pylist(), rows, strict=True), start=1):
        for (name, value), text in zip(row.items(), texts, strict=True):
            # With no type stated, a code such as 01001 must not have become a number.
            lost_zero = isinstance(value, int | float) and text[:1] == "0" and text[1:2].isdigit()
            if lost_zero or not is_same(value, text):
                return f"row {number}: {name} is {value!r}, and the file has {text!r}"
    return None


def main(folder: Path) -> bool:
    logging.getLogger("wap").setLevel(logging.ERROR)
    paths = sorted(folder.glob("*.csv"))
    all_right = bool(paths)
    for stated, terms in ((False, "no stated columns"), (True, "stated types and date formats")):
        faults = {path.name: found for path in paths if (found := fault(path, stated=stated))}
        for name, found in faults.items():
            print(f"{name}: {found}")
        print(f"With {terms}: {len(paths) - len(faults)} of {len(paths)} files read right", flush=True)
        all_right &= not faults
    return all_right


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else 0 if main(Path(sys.argv[1])) else 1)
