"""Writes the files of a new project."""

from pathlib import Path

from wap.core.contract.project import CONTRACTS, SETTINGS, SUITE_FOLDERS, Layout, Settings, check_table_name

_SETTINGS = """\
# Every key is optional, and ${VAR} reads the environment.
warehouse: warehouse    # a table is published at <warehouse>/<table>
engine: embedded        # or spark
# ledger: postgresql://wap:${WAP_PASSWORD}@localhost/wap    # by default, SQLite inside the warehouse
"""
_CONTRACT = """\
# Every key is optional. With none, the whole table is one partition, judged by its schema and its history.

# partition_by: [day]
# columns: {day: date, id: bigint, amount: "decimal(10,2)"}
# key: [id]
# rules:
#   positive_amount: "amount > 0"
# suites: [my_suite]    # expectations/my_suite.json, as Great Expectations saves it
# sensitive: [email]
"""


def scaffold(root: Path, table: str) -> list[Path]:
    """Creates a project's missing files, and returns them. It leaves existing files alone."""
    check_table_name(table)
    files = {SETTINGS: _SETTINGS, CONTRACTS / f"{table}.yml": _CONTRACT, Path(".gitignore"): "warehouse/\n"}
    (root / SUITE_FOLDERS[0]).mkdir(parents=True, exist_ok=True)
    if table in Layout(root, Settings()).table_names():  # it may be in a subfolder
        del files[CONTRACTS / f"{table}.yml"]
    made = [root / path for path in files if not (root / path).exists()]
    for path in made:
        path.parent.mkdir(exist_ok=True)
        path.write_text(files[path.relative_to(root)], encoding="utf-8")
    return made
