"""The `wap` command. Its modules import the rest of wap only when a command runs, so that `--help` is instant."""

from wap.cli import drill, gate, history, look, profiles, setup, upkeep  # noqa: F401  (importing adds their commands)
from wap.cli.app import app


def main() -> None:
    app(prog_name="wap")
