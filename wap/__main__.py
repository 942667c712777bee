"""Runs the command, as `python -m wap`."""

from wap.cli import main

main()
