"""The product from outside: real processes, the sample site's API and a webhook receiver."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import urllib3

from tests.receivers.webhook import SECRET, WebhookReceiver
from tests.waiting import eventually

pytestmark = pytest.mark.outside


class Folder:
    def __init__(self, path, stack):
        self.path, self._stack = path, stack
        self._command = [sys.executable, "-m", "pushsync_plugin", "--host", f"demo:{path}"]

    def run(self, line, exits=0):
        done = subprocess.run(self._command + line.split(), capture_output=True, text=True)
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    def start(self, line):
        process = subprocess.Popen(
            self._command + line.split(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def serve(self):
        self._site = self.start("demo --bare --port 0")
        self._address = re.search(r"http://\S+", self._site.stdout.readline())[0]

    def stop(self):
        self._site.terminate()
        assert self._site.wait() == 0

    def call(self, method, path, body=None):
        token = (self.path / "token").read_text().strip()
        reply = urllib3.request(
            method,
            f"{self._address}/api/{path}",
            json=body,
            headers={"Authorization": f"Bearer {token}"},
        )
        assert reply.status == 200, reply.data

    def put(self, key, parent="cat", **fields):
        entry = {"type": "contribution", "parent": parent, "title": key}
        self.call("PUT", f"objects/{key}", entry | fields)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def hook(stack):
    return stack.enter_context(WebhookReceiver())


@pytest.fixture
def site(tmp_path, stack, hook):
    """A running site with one talk, and an agent "hook" that has not run yet."""
    site = Folder(tmp_path / "site", stack)
    site.serve()
    site.put("cat", None, type="category")
    site.put("talk")
    site.run(f"agent add hook webhook --url {hook.url} --secret {SECRET} --every 0.1 --timeout 5")
    return site


def test_what_a_killed_worker_sent_unconfirmed_is_withdrawn_by_the_next(site, hook):
    hook.loses_replies = True
    killed = site.start("worker")
    eventually(lambda: "talk" in hook.records)
    killed.kill()
    killed.wait()
    hook.loses_replies = False
    site.put("cat", None, type="category", read=[])
    site.put("news", None)

    worker = site.start("worker")
    eventually(lambda: set(hook.records) == {"news"})
    worker.terminate()
    log = worker.communicate()[0] + killed.stdout.read()
    assert worker.returncode == 0
    assert "withdrew 1" in log
    assert SECRET not in log
    assert "Traceback" not in log


def test_a_database_put_back_from_a_backup_is_noticed(site, hook, tmp_path):
    site.run("run")
    shutil.copy(site.path / "Data.fs", tmp_path)
    site.call("DELETE", "objects/talk")
    site.run("run")
    site.stop()
    assert not hook.records

    shutil.copy(tmp_path / "Data.fs", site.path)
    site.run("run")
    assert set(hook.records) == {"talk"}
    versions = [batch["data"][0]["version"] for batch in hook.batches]
    assert versions == sorted(set(versions))


def test_a_copy_of_the_folder_sends_nothing_until_it_is_confirmed(site, hook, tmp_path, stack):
    site.stop()
    copy = Folder(shutil.copytree(site.path, tmp_path / "staging"), stack)
    assert json.loads(copy.run("run --json", exits=1))[0]["state"] == "needs confirmation"
    copy.run("disable --yes --withdraw", exits=1)
    assert not hook.batches
    copy.run("confirm hook")
    copy.run("run")
    assert set(hook.records) == {"talk"}


def test_disabling_a_running_site_leaves_no_trace_after_a_pack(site, hook):
    def names_the_storage():
        site.call("POST", "pack")
        return b"pushsync_plugin.storage" in (site.path / "Data.fs").read_bytes()

    site.run("run")
    assert names_the_storage()
    site.run("disable --yes --withdraw")
    site.put("talk", title="Still editable")
    assert not names_the_storage()
    assert not hook.records


def test_a_key_that_ends_in_file_is_not_taken_for_the_file_of_another(site, hook):
    site.put("talk%2Ffile")
    site.run("run")
    assert {key: record["file"] for key, record in hook.records.items()} == {
        "talk": None,
        "talk/file": None,
    }
    site.call("DELETE", "objects/talk%2Ffile")
    site.run("run")
    assert set(hook.records) == {"talk"}
