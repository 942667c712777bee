"""Follows the tutorial or a guide from top to bottom, as a reader would."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from typer.testing import CliRunner

from tests.docs.pages import blocks_of
from wap.cli import app

_ID = r"\b[0-9a-f]{12}\b"
_VARIES = re.compile(rf"{_ID}|\d{{4}}-\d\d-\d\d \d\d:\d\dZ|(?<=seconds: )[\d.]+")
# The tests install nothing, a server would not end, and a redirection needs a shell.
_NOT_RUN = re.compile(r"pip install |python3 -m venv |export WAP_TOKEN|wap serve|wap metrics >")


class Reader:
    """Saves each file, and runs each command and each piece of Python, in the working folder.

    A command must exit 0, unless its comment says `# exits 1`. In a `console` block it must also print what the page
    shows, apart from ids and times. `BATCH` stands for the last batch that a command printed. The ids that
    `wap repair` prints are those of plans, so they do not count.
    """

    def __init__(self, monkeypatch):
        self._monkeypatch, self._batch, self._names = monkeypatch, None, {}
        self.commands_run = 0

    def follow(self, page):
        for block in blocks_of(page):
            if block.file:
                with Path(block.file).open("a" if block.is_added else "w") as file:
                    file.write(block.text)
            elif block.language == "python":
                exec(block.text, self._names)
            elif block.language == "sh":
                for line in block.text.splitlines():
                    self._run(line)
            elif block.language == "console":
                for call in re.split(r"(?m)^\$ ", block.text)[1:]:
                    line, shown = call.split("\n", 1)
                    assert _VARIES.sub("…", self._run(line)) == _VARIES.sub("…", shown), line

    def _run(self, line):
        if _NOT_RUN.match(line):
            return ""
        program, *arguments = (self._batch if word == "BATCH" else word for word in shlex.split(line, comments=True))
        if program == "cd":
            self._monkeypatch.chdir(*arguments)
            return ""
        status, printed = _PROGRAMS[program](arguments)
        assert status == int("# exits 1" in line), f"{line}\n{printed}"
        self._batch = self._batch if "repair" in arguments else [self._batch, *re.findall(_ID, printed)][-1]
        self.commands_run += 1
        return printed


def _wap(arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return done.exit_code, done.output


def _python(arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout + done.stderr


_PROGRAMS = {"wap": _wap, "python": _python, "pytest": lambda arguments: _python(["-m", "pytest", *arguments])}
