"""The `wap` command. Its modules import the rest of wap only when a command runs, so that `--help` is instant."""

# ruff: noqa: F401 (importing a module adds its commands)
import gc

from wap.cli import cleaning, deciding, gate, looking, page, profiles, reading, repairing, setup, steering, upkeep
from wap.cli.app import app


def main() -> None:
    gc.set_threshold(
        100_000
    )  # the imports make many objects and no garbage, and collecting takes a fifth of their time
    app(prog_name="wap")
