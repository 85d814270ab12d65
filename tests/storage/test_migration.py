"""A site that the released code has worked on, out of the repository's history."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import orjson
import pytest
from ZODB import DB

from pushsync_plugin.processing import register_processor
from pushsync_plugin.storage import migrations
from tests.memory_host import MemoryHost
from tests.processing.processors import Copier

pytestmark = pytest.mark.outside

FORMAT_1 = "8e16746"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def older_process(tmp_path_factory):
    code = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", FORMAT_1], cwd=HERE.parents[1])
    subprocess.run(["tar", "x", "-C", code], input=archive, check=True)

    def run(*arguments):
        command = [sys.executable, HERE / "older_process.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(code)}
        return subprocess.run(command, env=environment, cwd=code, capture_output=True, text=True)

    return run


@pytest.fixture
def folder(older_process, tmp_path):
    done = older_process("leave_work_everywhere", tmp_path)
    assert done.returncode == 0, done.stderr
    register_processor("copier", Copier)
    return tmp_path


@contextmanager
def opened(folder):
    with closing(MemoryHost(folder / "data", DB(str(folder / "Data.fs")))) as host:
        yield host


def finish(host):
    for name in ("all", "later"):
        assert not host.manager.run(name).error


def column(folder, index, name):
    with closing(sqlite3.connect(folder / "data" / f"{index}.sqlite")) as db:
        return dict(db.execute(f"SELECT key, {name} FROM records"))


def test_all_work_is_finished_and_no_result_is_lost(folder):
    with opened(folder) as host:
        host.put("before any job")
        assert host.manager.status("all")[0].rebuilding
        finish(host)
        assert host.manager.last_audit("all").differences == 0
        assert not host.manager.status("all")[0].rebuilding
    assert column(folder, "all", "description") == {
        "public": "",
        "plain": "",
        "in doubt": "Edited",
        "in a lane": "",
        "asked for": "Unannounced",
        "before any job": "",
    }
    assert orjson.loads(column(folder, "all", "extra")["plain"]) == {"title": "plain"}
    assert not list(folder.glob("data/*.rebuild-*"))


def test_what_the_release_leaked_is_mended(folder):
    assert "layoffs" in column(folder, "all", "path")["public"]
    with opened(folder) as host:
        host.protect("plain", [])
        finish(host)
    assert column(folder, "all", "path")["public"] == "[]"
    assert sorted(column(folder, "later", "title")) == ["asked for", "in doubt", "public"]


def test_a_migration_that_is_killed_begins_again(folder):
    with opened(folder) as host:
        dies_at_second_agent = [None, KeyboardInterrupt]
        with (
            patch.object(migrations, "_mend_receiver", side_effect=dies_at_second_agent),
            pytest.raises(KeyboardInterrupt),
        ):
            host.manager.status()
    with opened(folder) as host:
        finish(host)
    assert "in the log" not in column(folder, "all", "title")


def test_the_older_code_refuses_to_run_and_its_edits_are_not_lost(folder, older_process):
    with opened(folder) as host:
        finish(host)
    refusal = older_process("edit_and_try_to_run", folder)
    assert "AgentsOfANewerPushsync" in refusal.stderr
    assert "plain" in column(folder, "all", "title")
    with opened(folder) as host:
        finish(host)
    assert "plain" not in column(folder, "all", "title")
