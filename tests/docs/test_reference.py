"""The docs name all that there is, and nothing that there is not."""

import re

import pytest
from typer.main import get_command

from tests.docs.pages import PAGES, prose
from tests.playground import REPOSITORY
from wap.cli import app
from wap.cli.help import TOPICS
from wap.core.contract.model import Contract
from wap.recipe.model import OPERATIONS

COMMANDS = get_command(app).commands


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(page))
    }


def test_each_link_leads_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))]
    targets = [(page.name, page.parent / path if path else page, anchor) for page, path, anchor in links]
    assert targets and [t for t in targets if not t[1].exists() or (t[2] and t[2] not in anchors(t[1]))] == []


def test_each_command_and_option_in_the_text_exists():
    calls = [call for page in PAGES for call in re.findall(r"`wap ([a-z][a-z-]*)([^`]*)`", prose(page))]
    known = {name: {opt for each in command.params for opt in each.opts} for name, command in COMMANDS.items()}
    wrong = [
        (n, rest) for n, rest in calls if n not in known or not known[n].issuperset(re.findall(r"--[a-z-]+", rest))
    ]
    assert calls and wrong == []


def test_the_help_lists_each_command_once():
    assert sorted(" ".join(TOPICS.values()).split()) == sorted(COMMANDS)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands", COMMANDS),
        ("contracts", [field.alias or name for name, field in Contract.model_fields.items()]),
        ("recipes", OPERATIONS),
    ],
)
def test_the_reference_is_whole(page, names):
    text = (REPOSITORY / f"docs/{page}.md").read_text()
    assert [name for name in names if not re.search(rf"`(wap )?{name}[` ]", text)] == []


def test_the_readme_leads_to_each_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
