"""The `wap` command. Its modules import the rest of wap only when a command runs, so that `--help` is instant."""

from wap.cli import ask, gate, history, look, metrics, profiles, setup, upkeep  # noqa: F401  (each adds commands)
from wap.cli.app import app


def main() -> None:
    app(prog_name="wap")
