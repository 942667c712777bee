import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.web.world import TOKEN, build, serving

# Or Chromium calls its maker's hosts as it starts.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return build(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def server(world):
    with serving(world.root) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "These tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def page(browser, server):
    """It fails its test on a script's error, a breach of the page's policy, or a request for anything elsewhere."""
    context = browser.new_context(base_url=server.url)
    context.set_default_timeout(90_000)
    context.request.get("/", params={"token": TOKEN})  # which sets the cookie, as the printed link does
    page, faults = context.new_page(), []
    own = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    context.close()
    assert faults == []
