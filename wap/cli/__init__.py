"""The `wap` command. Its modules import the rest of wap only when a command runs, so that `--help` is instant."""

# ruff: noqa: F401 (importing a module adds its commands)
import gc

from wap.cli import cleaning, deciding, gate, looking, page, profiles, reading, repairing, setup, steering, upkeep
from wap.cli.app import app


def main() -> None:
    gc.disable()  # imports make many objects and no garbage; `Call.open` collects again once they are done
    try:
        app(prog_name="wap")
    finally:
        gc.freeze()  # or else the interpreter's exit takes as long as a small run
