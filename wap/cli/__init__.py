"""The `wap` command. Its modules import the rest of wap only when a command runs, so that `--help` is instant."""

# Importing them adds their commands.
from wap.cli import ask, budget, drill, gate, history, look, metrics, page, profiles, repair, setup, upkeep  # noqa: F401
from wap.cli.app import app


def main() -> None:
    app(prog_name="wap")
