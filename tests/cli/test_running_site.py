"""Commands against one running sample site, as agents are removed, moved, loaded and emptied."""

import shlex
import signal
import sqlite3
from contextlib import closing

import pytest
import requests
from click.testing import CliRunner

from pushsync_plugin.cli import main
from tests.demo.conftest import RunningSite
from tests.receivers.webhook import WebhookReceiver

pytestmark = pytest.mark.outside

PUBLIC = {"talk", "news"}
STAFF_ONLY = ["group:staff"]


class Site(RunningSite):
    def run(self, *lines, exits=0):
        for line in lines:
            words = ["--host", f"demo:{self.folder}", *shlex.split(line)]
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == exits, result.output
        return result.output

    def put(self, key, parent=None, **fields):
        entry = {"type": "contribution", "parent": parent, "title": key} | fields
        self.request("PUT", f"/api/objects/{key}", entry).raise_for_status()

    def delete(self, key):
        self.request("DELETE", f"/api/objects/{key}").raise_for_status()

    def upload(self, key, text):
        address = f"{self.url}/api/objects/{key}/file?name=notes.txt"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "text/plain"}
        requests.put(address, text, headers=headers, timeout=90).raise_for_status()

    def protect_category(self):
        self.put("cat", type="category", title="Layoffs", read=STAFF_ONLY)


def keys_in(index):
    with closing(sqlite3.connect(index)) as db:
        return {key for (key,) in db.execute("SELECT key FROM records")}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), "--bare", "--port", "0")
    site.wait_until_served()
    yield site
    site.stop()


@pytest.fixture
def site(running):
    """It has no agents, a public talk in a category, public news, and minutes for staff."""
    # Commands that run cycles take over these signals.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    running.run("disable --yes", "enable")
    running.put("cat", type="category", title="Layoffs")
    running.put("talk", "cat")
    running.put("news")
    running.put("minutes", read=STAFF_ONLY)
    yield running
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def hook():
    with WebhookReceiver(secret=None) as hook:
        yield hook


@pytest.fixture
def index(tmp_path):
    return tmp_path / "index.sqlite"


@pytest.mark.parametrize("leaving", [["agent remove index"], ["disable --yes", "enable"]])
def test_an_agent_that_starts_from_now_takes_over_a_filled_index(site, index, leaving):
    add = f"agent add index sqlite --path {index}"
    site.run(add, "run", *leaving, f"{add} --from-now")
    site.protect_category()
    site.run("run")
    assert keys_in(index) == {"news"}


def test_a_loaded_agent_asks_what_its_receiver_holds(site, hook, tmp_path):
    saved = tmp_path / "agents.json"
    site.run(f"agent add hook webhook --url {hook.url}", "run", f"agent save {saved}")
    site.run("agent remove hook")
    site.protect_category()
    site.run(f"agent load {saved}")
    assert "--adopt" in site.run("agent resume hook", exits=2)
    site.run("agent resume hook --adopt", "run")
    assert set(hook.records) == {"news"}


def test_a_filled_receiver_is_neither_shared_nor_taken_for_a_new_one(site, hook):
    site.run(f"agent add hook webhook --url {hook.url} --as group:staff", "run")
    assert "same receiver" in site.run(f"agent add more webhook --url {hook.url}/", exits=2)
    assert "--empty" in site.run("agent set hook --new-receiver --as anonymous", exits=2)


def test_disabling_empties_adopted_indexes_whose_agents_have_not_run(site, tmp_path):
    names = ("one", "two")
    adds = [f"agent add {name} sqlite --path {tmp_path / name}" for name in names]
    site.run(*adds, "run", "disable --yes", "enable", *(f"{add} --adopt" for add in adds))
    assert [keys_in(tmp_path / name) for name in names] == [PUBLIC, PUBLIC]
    site.run("disable --yes --withdraw")
    assert [keys_in(tmp_path / name) for name in names] == [set(), set()]


def test_a_change_of_path_empties_the_old_index(site, index, tmp_path):
    new = tmp_path / "new.sqlite"
    site.run(f"agent add index sqlite --path {index}", "run")
    assert "withdrawn from the old receiver" in site.run(f"agent set index --path {new}")
    site.run("run")
    assert (keys_in(index), keys_in(new)) == (set(), PUBLIC)


def test_extracted_text_is_no_edit_and_goes_with_its_file(site, hook):
    chain = "agent add extract processors --as everything --chain text"
    site.upload("news", "confidential")
    site.run(f"agent add hook webhook --url {hook.url} --from-now", chain, "run extract", "run")
    assert not hook.records
    site.run("agent remove extract", chain)
    site.upload("news", "redacted")
    site.run("run hook", "run extract", "run hook")
    assert hook.records["news"]["text"] == "redacted"
    assert "confidential" not in str(hook.batches)


def test_a_public_record_does_not_name_its_private_category(site, hook):
    site.put("talk", "cat", read=["anonymous"])
    site.run(f"agent add hook webhook --url {hook.url} --as everything", "run")
    assert "Layoffs" in str(hook.records["talk"])
    site.protect_category()
    site.run("run")
    assert "Layoffs" not in str(hook.records["talk"])


def test_removed_words_leave_the_bytes_of_the_index(site, index):
    site.put("news", description="quokka")
    site.run(f"agent add index sqlite --path {index}", "run")
    assert b"quokka" in index.read_bytes()
    site.put("news")
    site.run("run")
    assert b"quokka" not in index.read_bytes()


def test_rules_without_removed_keep_only_what_may_still_be_read(site, hook):
    site.run(f"agent add hook webhook --url {hook.url} --rules 'added changed'", "run")
    site.put("news", read=STAFF_ONLY)
    site.delete("news")
    site.delete("talk")
    site.run("run")
    assert set(hook.records) == {"talk"}
    site.run("disable --yes --withdraw")
    assert not hook.records


def test_a_saved_file_holds_no_token_from_an_address(site, hook):
    site.run(f"agent add hook webhook --url {hook.url}?token=hush-hush")
    saved = site.run("agent save -")
    assert hook.url in saved
    assert "hush-hush" not in saved
