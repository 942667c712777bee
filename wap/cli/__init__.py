"""The `wap` command. Its modules import the rest of wap only when a command runs, so that `--help` is instant."""

# Importing them adds their commands.
from wap.cli import (  # noqa: F401
    ask,
    budget,
    clean,
    deciding,
    drill,
    following,
    gate,
    looking,
    metrics,
    page,
    profiles,
    reading,
    repairing,
    setup,
    starting,
    steering,
    upkeep,
)
from wap.cli.app import app


def main() -> None:
    app(prog_name="wap")
