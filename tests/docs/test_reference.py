"""The docs name all that there is, and nothing that there is not."""

import re

import pytest
from typer.main import get_command

from tests.docs.pages import DOCS, PAGES, name_of, prose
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


def links(page):
    """Returns the file and the anchor that each of the page's links leads to."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_each_link_leads_somewhere():
    targets = [(name_of(page), *link) for page in PAGES for link in links(page)]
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
    text = (DOCS / f"reference/{page}.md").read_text()
    assert [name for name in names if not re.search(rf"`(wap )?{name}[` ]", text)] == []


def _pages_not_linked_from(page):
    linked = {page.resolve(), *(target for target, _ in links(page))}
    return [name_of(each) for each in DOCS.rglob("*.md") if each.resolve() not in linked]


def test_the_index_leads_to_each_page():
    assert _pages_not_linked_from(DOCS / "README.md") == []


def test_the_readme_leads_to_each_page_but_leaves_the_reference_to_the_index():
    unlinked = _pages_not_linked_from(REPOSITORY / "README.md")
    assert [name for name in unlinked if not name.startswith("reference/")] == []


def test_no_page_names_an_internal_module():
    """Internal modules may move. Only the pages for contributors describe them."""
    pages = (page for page in PAGES if page.name not in ("architecture.md", "CONTRIBUTING.md"))
    assert [name_of(page) for page in pages if re.search(r"`wap/\w", prose(page))] == []
