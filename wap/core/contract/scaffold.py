"""Writes the files of a new project."""

from pathlib import Path

from wap.core.contract.project import CONTRACTS, SETTINGS, SUITE_FOLDERS, Layout, check_table_name
from wap.core.contract.settings import Settings

SCHEMAS = Path(__file__).with_name("schemas")
_SETTINGS = """\
# yaml-language-server: $schema=schemas/settings.schema.json
# Every key is optional, and ${VAR} reads the environment.
warehouse: warehouse    # a table is published at <warehouse>/<table>
engine: embedded        # or spark
# ledger: postgresql://wap:${WAP_PASSWORD}@localhost/wap    # by default, SQLite inside the warehouse
# defaults: {owner: data-eng}    # contract keys for every table
# environments: {prod: {warehouse: "s3://lake/prod"}}    # laid over the rest by --env prod
"""
_CONTRACT = """\
# yaml-language-server: $schema=../conf/schemas/contract.schema.json
# Every key is optional. With none, the whole table is one partition, judged by its schema and its history.

# partition_by: [day]
# columns: {day: date, id: bigint, amount: "decimal(10,2)"}
# key: [id]
# rules:
#   positive_amount: "amount > 0"
# suites: [my_suite]    # expectations/my_suite.json, as Great Expectations saves it
# sensitive: [email]
"""


def scaffold(root: Path, table: str | None) -> tuple[str, list[Path]]:
    """Creates a project's missing files, and renews its JSON Schemas. Returns the table, and the files written."""
    tables = Layout(root, Settings()).table_names()
    table = table or next(iter(tables), "example")
    check_table_name(table)
    files = {SETTINGS: _SETTINGS, Path(".gitignore"): "warehouse/\n"}
    if table not in tables:  # it may be in a subfolder
        files[CONTRACTS / f"{table}.yml"] = _CONTRACT
    (root / SUITE_FOLDERS[0]).mkdir(parents=True, exist_ok=True)
    due = {root / path: text for path, text in files.items() if not (root / path).exists()}
    for shipped in sorted(SCHEMAS.glob("*.json")):
        copy, text = root / SETTINGS.parent / SCHEMAS.name / shipped.name, shipped.read_text(encoding="utf-8")
        if not copy.exists() or copy.read_bytes() != text.encode():
            due[copy] = text
    for path, text in due.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return table, list(due)
