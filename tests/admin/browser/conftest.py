"""The sample site, and Debian's Chromium to visit it with."""

import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server
from ZODB import DB
from ZODB.FileStorage import FileStorage

from pushsync_plugin.demo.app import create_app
from tests.receivers import debian
from tests.receivers.webhook import WebhookReceiver

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
ENTRIES = [
    {"key": "open", "type": "category", "parent": None, "title": "Open"},
    {"key": "event", "type": "event", "parent": "open", "title": "Event"},
    {"key": "talk", "type": "contribution", "parent": "event", "title": "Talk"},
    {"key": "board", "type": "event", "parent": "open", "title": "Board", "read": ["group:staff"]},
]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        debian.install("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def site(tmp_path):
    db = DB(FileStorage(str(tmp_path / "Data.fs"), blob_dir=str(tmp_path / "blobs")))
    app = create_app(db, tmp_path)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    site = app.extensions["pushsync"]
    site.url = f"http://127.0.0.1:{server.port}"
    site.edit(lambda editor: (editor.set_base_url(site.url), editor.put_all(ENTRIES)))
    yield site
    server.shutdown()
    db.close()


@pytest.fixture
def worker(site):
    scheduler = site.start_scheduler()
    yield
    scheduler.stop()


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
def log_in(browser, site):
    """Opens a page as the administrator. No script may fail, and nothing come from elsewhere."""
    faults, contexts = [], []

    def log_in(path, **options):
        contexts.append(browser.new_context(base_url=site.url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
        page.goto(path)
        page.locator("button[value=admin]").click()
        return page

    yield log_in
    for context in contexts:
        context.close()
    assert not faults
