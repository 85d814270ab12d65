import re
import signal
import subprocess
import sys

import pytest
import requests
from ZODB import DB
from ZODB.FileStorage import FileStorage

from pushsync_plugin import signals
from pushsync_plugin.demo.app import create_app
from pushsync_plugin.demo.serving import furnish
from tests.demo.visitor import Visitor

SIGNALS = ("created", "modified", "moved", "deleted", "protection_changed", "membership_changed")


@pytest.fixture
def app(tmp_path):
    db = DB(FileStorage(str(tmp_path / "Data.fs"), blob_dir=str(tmp_path / "blobs")))
    yield create_app(db, tmp_path)
    db.close()


@pytest.fixture
def host(app):
    return app.extensions["pushsync"]


@pytest.fixture
def api(app):
    client = app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {app.config['TOKEN']}"
    return client


@pytest.fixture
def editor(app, host):
    """The editor, logged in to a site with the built-in programme."""
    furnish(host)
    return Visitor(app, "editor")


@pytest.fixture
def tree(host):
    """A public category with an event and a talk, and an empty category for staff."""
    entries = [
        {"key": "talk", "type": "contribution", "parent": "event", "title": "Talk"},
        {"key": "event", "type": "event", "parent": "open", "title": "Event"},
        {"key": "open", "type": "category", "parent": None, "title": "Open"},
        {"key": "closed", "type": "category", "title": "Closed", "read": ["group:staff"]},
    ]
    host.edit(lambda editor: editor.put_all(entries))
    return {entry["key"]: entry for entry in entries}


@pytest.fixture
def heard(app):
    """The signals that the site sends, as name, key and whether it asked for depth."""
    sent = []
    receivers = {
        name: lambda _, key, deep=False, name=name: sent.append((name, key, deep))
        for name in SIGNALS
    }
    for name, receiver in receivers.items():
        getattr(signals, name).connect(receiver, sender=app)
    yield sent
    receivers.clear()


class RunningSite:
    COMMAND = (sys.executable, "-c", "from pushsync_plugin.cli import main; main()", "demo")

    def __init__(self, folder, *options):
        command = [*self.COMMAND, "--dir", folder, *options]
        self.folder = folder
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def wait_until_served(self):
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.token = (self.folder / "token").read_text()

    def request(self, method, path, json=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        return requests.request(method, self.url + path, json=json, headers=headers, timeout=90)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait()


@pytest.fixture
def start_site():
    sites = []

    def start(folder, *options):
        sites.append(RunningSite(folder, *options))
        sites[-1].wait_until_served()
        return sites[-1]

    yield start
    for site in sites:
        site.stop()
