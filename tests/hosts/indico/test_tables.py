"""Enabling makes our tables and functions, and disabling drops exactly those."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from indico.core.db import db

from pushsync_plugin.control.manager import DataSyncAgentManager
from pushsync_plugin.errors import PushSyncError
from pushsync_plugin.hosts.indico import tasks
from pushsync_plugin.hosts.indico.host import IndicoHost
from pushsync_plugin.records import ANONYMOUS
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import get, key_of
from tests.hosts.indico.generated_site import generate

_CATALOGUE = """SELECT oid::regclass::text FROM pg_class WHERE relpersistence = 'p'
    UNION ALL SELECT oid::regprocedure::text FROM pg_proc
    UNION ALL SELECT tgname FROM pg_trigger
    UNION ALL SELECT nspname FROM pg_namespace WHERE nspname !~ 'temp' ORDER BY 1"""


@pytest.fixture
def other_process(app, host):
    """A second host, with its own open storage."""
    with app.app_context():
        other = IndicoHost(app, db.engine, None)
    with closing(other):
        yield DataSyncAgentManager(other)


def test_disabling_drops_what_enabling_made_and_nothing_else(installation, host, other_process):
    # History-keeping RelStorage has a table of this name, and its own drop_all would take it.
    installation.sql("CREATE TABLE public.transaction (id int)")
    before = installation.sql(_CATALOGUE)
    manager = DataSyncAgentManager(host)
    manager.enable()
    other_process.add_agent("search", "sqlite", settings={"path": installation.folder / "s.db"})
    assert ("object_state",) in installation.sql(_CATALOGUE)
    manager.disable()
    assert installation.sql(_CATALOGUE) == before
    assert not other_process.enabled
    manager.enable()
    assert other_process.agent_names() == []


def test_a_table_in_the_way_stops_enabling_and_is_left_alone(installation, host):
    installation.sql("CREATE TABLE public.object_state (id int)")
    before = installation.sql(_CATALOGUE)
    with pytest.raises(PushSyncError, match='"object_state" already exists'):
        DataSyncAgentManager(host).enable()
    DataSyncAgentManager(host).disable()
    assert installation.sql(_CATALOGUE) == before


def test_editing_goes_on_while_the_plugin_is_switched_on_and_off(host, edit):
    with edit():
        event = key_of(make.event("0", make.category("Physics")))
    done = threading.Event()

    def keep_editing():
        edits = 0
        while not done.is_set():
            with edit():
                get(event).title = str(edits := edits + 1)
        return edits

    manager = DataSyncAgentManager(host)
    with ThreadPoolExecutor() as threads:
        editor = threads.submit(keep_editing)
        try:
            for _ in range(4):
                manager.enable()
                manager.disable()
        finally:
            done.set()
    with edit():
        assert int(get(event).title) == editor.result() > 0


def test_the_storage_survives_an_upgrade_and_a_dump_and_restore(app, installation, job, edit):
    before = installation.sql(_CATALOGUE)
    held = job.add_agent(ANONYMOUS)
    assert held() == {}
    with edit():
        event = key_of(make.event("Before the dump", make.category("Physics")))
    installation.indico("db", "--all-plugins", "upgrade")
    postgres = installation.postgres
    postgres.dump(installation.database, installation.folder / "dump")
    postgres.execute("postgres", f"DROP DATABASE {installation.database} (FORCE)")
    postgres.execute("postgres", f"CREATE DATABASE {installation.database} OWNER indico")
    postgres.restore(installation.database, installation.folder / "dump")
    with app.app_context():
        db.engine.dispose()
    assert held()[event].title == "Before the dump"
    job.manager.disable()
    left = set(before) & set(installation.sql(_CATALOGUE))
    assert not left & {("object_state",), ("zoid_seq",), ("plugin_pushsync",)}


def test_the_scheduled_pack_frees_what_a_removed_agent_held(app, installation, job):
    generate(installation, 0, events=40, talks=24)
    assert len(job.add_agent(ANONYMOUS)()) == 1000
    job.manager.remove_agent(*job.manager.agent_names())
    size = "SELECT sum(state_size) FROM object_state"
    [(before,)] = installation.sql(size)
    with app.app_context():
        tasks.pack.run(older_than_days=0)
    assert installation.sql(size)[0][0] < before - 30_000
