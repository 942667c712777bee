import shutil
from base64 import b64encode
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from playwright.sync_api import sync_playwright

import wap
from tests.cloud import Cloud
from tests.playground import Playground
from tests.services import nginx
from tests.web.world import PEOPLE, build, serving, set_page
from wap.web.worker_pool import WorkerPool

# Or Chromium calls its maker's hosts as it starts.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_PROXY_SECRET = "the-secret-of-the-test-proxy"
_ELSEWHERE = [pytest.param(name, marks=pytest.mark.matrix) for name in ("cloud", "spark", "proxy")]


@dataclass
class Served:
    url: str
    port: int  # wap's own
    is_proxied: bool

    def headers_of(self, name):
        password = b64encode(f"{name}:{PEOPLE[name]}".encode()).decode()
        return {"Authorization": f"Basic {password}" if self.is_proxied else f"Bearer {PEOPLE[name]}"}

    def sign_in(self, page, name):
        if self.is_proxied:
            page.context.set_extra_http_headers(self.headers_of(name))
        else:  # which sets the cookie, as the printed link does
            page.request.get(f"{self.url}/", params={"token": PEOPLE[name]}, max_redirects=0)


@pytest.fixture(scope="module", params=["local", *_ELSEWHERE])
def setting(request):
    """Where the page runs: on a disk with SQLite, on S3 with PostgreSQL, with Spark as its engine, or behind nginx."""
    return request.param


@pytest.fixture(scope="module")
def world(setting, request, tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    if setting != "cloud":
        yield build(Playground(root))
        return
    s3, postgres = map(request.getfixturevalue, ("s3", "postgres"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        yield build(Cloud(root, s3, postgres))


@pytest.fixture(scope="module")
def server(setting, world, tmp_path_factory):
    proxied = {"path": nginx.PATH, "proxy": {"header": nginx.HEADER, "secret": _PROXY_SECRET}}
    set_page(world, deciders=["Ada", "Grace"], **proxied if setting == "proxy" else {"people": PEOPLE})
    with ExitStack() as stack:
        own = front = stack.enter_context(serving(world.root, *["--engine", "spark"] * (setting == "spark"), token=""))
        if setting == "proxy":
            folder = tmp_path_factory.mktemp("nginx")
            front = stack.enter_context(nginx.running_nginx(folder, own.port, PEOPLE, _PROXY_SECRET))
        yield Served(front.url, own.port, setting == "proxy")


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "These tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*_QUIET, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def page(browser, server):
    """Ada's. It fails its test on a script's error, a breach of the page's policy, or a request for anything else."""
    context = browser.new_context()
    context.set_default_timeout(180_000)
    page, faults = context.new_page(), []
    server.sign_in(page, "Ada")
    goto, own = page.goto, (f"{server.url}/", "file:", "data:")
    page.goto = lambda address: goto(server.url + address if address.startswith("/") else address)
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield page
    context.close()
    assert faults == []


@pytest.fixture
def in_process(monkeypatch):
    """A child takes seconds to start, and test_page.py goes through real ones."""

    def do(pool, work, call, *arguments):
        return call(wap.Project(pool._layout), *arguments)

    monkeypatch.setattr(WorkerPool, "do", do)
