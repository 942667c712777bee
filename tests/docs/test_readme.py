import re

from typer.testing import CliRunner

from tests.playground import REPOSITORY
from wap.cli import app


def test_the_quick_start_prints_what_the_readme_shows(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL))
    CliRunner().invoke(app, ["init", str(tmp_path), "--table", "orders"])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "signal_tables/orders.yml").write_text(blocks["yaml"])
    (tmp_path / "orders.csv").write_text(blocks["csv"])
    command, shown = blocks["console"].split("\n", 1)

    result = CliRunner().invoke(app, command.removeprefix("$ wap ").split())

    assert re.sub(r"\b[0-9a-f]{12}\b", "BATCH", result.stdout) == shown
