import re
from typing import NamedTuple

from tests.playground import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    page: str
    text: str


def blocks(language):
    return [
        Block(page.stem, text) for page in PAGES for kind, text in _BLOCK.findall(page.read_text()) if kind == language
    ]


def prose(page):
    return _BLOCK.sub("", page.read_text())
