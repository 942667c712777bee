import re
from typing import NamedTuple

from tests.playground import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
    REPOSITORY / "CONTRIBUTING.md",
    *sorted(DOCS.rglob("*.md")),
]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_LEAD_IN = re.compile(r"(Save\sthis\sas|Add\sthis\sto)\s`([^`]+)`:\s*\Z")


class Block(NamedTuple):
    page: str
    language: str
    text: str
    file: str | None  # from the words "Save this as `FILE`:" or "Add this to `FILE`:" just before the block
    is_added: bool


def name_of(page):
    """Returns a name such as `guides/roll-back`, or `../README` for a page outside docs/."""
    return page.relative_to(DOCS).as_posix()[:-3] if page.is_relative_to(DOCS) else f"../{page.stem}"


def blocks_of(name):
    text = (DOCS / f"{name}.md").read_text()
    for block in _BLOCK.finditer(text):
        lead_in = _LEAD_IN.search(text, 0, block.start())
        verb, file = lead_in.groups() if lead_in else ("", None)
        yield Block(name, block[1], block[2], file, verb.startswith("Add"))


def blocks(language):
    return [block for page in PAGES for block in blocks_of(name_of(page)) if block.language == language]


def prose(page):
    return _BLOCK.sub("", page.read_text())
