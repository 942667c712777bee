import csv
import json
import shlex
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.playground import D1, D2, orders
from wap.cli import app, progress


@pytest.fixture
def held(embedded):
    """The text report of a run that holds one of two days."""
    embedded.contract(rules={"positive": "amount > 0"})
    lines = ["2024-03-01,1,a,5", *(f"2024-03-02,{n},=cmd(),-5" for n in range(100))]
    return embedded.wap("run", "orders", embedded.csv(lines), as_json=False)


def batch_of(play):
    return play.wap("status").json[0]["last_batch"]


def test_a_report_is_short_and_says_what_why_and_which_rows(held):
    assert held.status == 1
    assert len(held.out.splitlines()) < 12
    for part in ("1 published, 1 held", "HELD day=2024-03-02", "amount > 0", "100 of 100 rows", "amount='-5.00'"):
        assert part in held.out


def test_the_commands_that_a_report_suggests_work_as_printed(embedded, held):
    suggested = {line.split()[0]: shlex.split(line.partition(" wap ")[2]) for line in held.out.splitlines()[-4:]}
    assert embedded.wap(*suggested["Try"]).json["repairs"]
    assert len(embedded.wap(*suggested["See"], as_json=False).out.splitlines()) == 101
    assert embedded.wap(*suggested["Publish"]).status == 0
    assert set(embedded.ids()) == {D1, D2}


def test_status_signals_and_incidents_agree(embedded, held):
    (status,) = embedded.wap("status").json
    assert (status["signalled"], status["incidents"], status["latest"]) == (1, 1, {"day": "2024-03-01"})
    assert "day=2024-03-01" in embedded.wap("signals", "orders", as_json=False).out
    assert "day=2024-03-02" in embedded.wap("incidents", "orders", as_json=False).out


def test_failing_rows_save_as_parquet_json_lines_and_csv_that_a_spreadsheet_will_not_run(embedded, held):
    for name in ("rows.parquet", "rows.jsonl", "rows.csv"):
        assert embedded.wap("rows", "orders", batch_of(embedded), "--out", embedded.root / name).json["rows"] == 100

    assert pq.read_table(embedded.root / "rows.parquet")["zip"].to_pylist() == ["=cmd()"] * 100
    assert json.loads((embedded.root / "rows.jsonl").read_text().splitlines()[0])["checks"] == ["positive"]
    rows = list(csv.DictReader((embedded.root / "rows.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["_wap_checks"], rows[0]["zip"], rows[0]["amount"]) == (
        100,
        "positive",
        "'=cmd()",
        "-5.00",
    )


def test_control_characters_in_data_do_not_reach_the_terminal(embedded):
    embedded.contract(columns=None, partition_by=["zip"], rules={"never": "id < 0"})
    report = embedded.wap("run", "orders", embedded.csv(["2024-03-01,1,\x1b[2J[red]x,5"]), as_json=False)
    assert "\x1b" not in report.out
    assert "[red]x" in report.out


def test_logs_are_json_on_request_and_stay_off_stdout(embedded):
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]})), "--log-format", "json")
    events = [json.loads(line) for line in result.err.splitlines()]
    assert {"event", "level", "timestamp"} <= events[0].keys()
    assert [event["partitions"] for event in events if event["event"].startswith("Publishing")] == [1]
    assert result.verdicts == ["pass"]


def test_long_work_shows_progress(embedded, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert " s)" in embedded.wap("run", "orders", embedded.csv(orders({D1: [1]}))).err


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (["audit", "orders", "nope"], "has no batch nope"),
        (["run", "orders", "o.csv", "--partition", "day"], "--partition day=2024-03-01"),
        (["signals", "orders", "--engine", "pandas"], "Use embedded or spark"),
    ],
)
def test_a_wrong_call_exits_2_with_the_next_step(embedded, call, named):
    result = embedded.wap(*call)
    assert result.status == 2
    assert named in result.err
    assert named in result.json["error"]


def test_storage_that_cannot_work_exits_2_with_no_traceback(embedded):
    embedded.file("warehouse", "a file where a folder should be")
    result = embedded.wap("run", "orders", embedded.csv(orders({D1: [1]})))
    assert result.status == 2
    assert result.err.startswith("Error: Storage failed")


def test_init_makes_a_working_project_and_overwrites_nothing(tmp_path, monkeypatch):
    def wap(*call):
        return CliRunner().invoke(app, call).exit_code

    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    assert wap("status") == 2
    assert (wap("init", "--table", "t"), wap("validate"), wap("--project", ".", "run", "t", "rows.csv")) == (0, 0, 0)
    (tmp_path / "signal_tables/t.yml").write_text("key: [a]")
    assert wap("init", "--table", "t") == 0
    assert (tmp_path / "signal_tables/t.yml").read_text() == "key: [a]"


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "wap", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"pyarrow", "duckdb", "deltalake", "sqlalchemy", "sqlglot", "pydantic", "numpy", "pyspark"}
