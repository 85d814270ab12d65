"""The editor's side of the lanes."""

from contextlib import closing

import pytest
import transaction
from ZODB import DB

from pushsync_plugin import signals
from pushsync_plugin.control.enabling import install
from pushsync_plugin.scheduling.housekeeping import keep_house
from pushsync_plugin.signals import Hint
from pushsync_plugin.storage.capture import gather
from pushsync_plugin.storage.opening import open_store
from tests.memory_host import MemoryHost
from tests.memory_receiver import filled


def logged_keys(host):
    keep_house(host)
    with open_store(host) as (_, store):
        return [change[1] for change in store.log.entries.values()]


def begin_edit(host, key):
    connection = host.db.open(transaction.TransactionManager())
    gather(connection, host.container, Hint("modified", key, False))
    return connection


@pytest.mark.filterwarnings("ignore")
def test_more_editors_than_the_first_pool_has_lanes_never_conflict(host):
    editors = []
    for n in range(150):
        editors.append(begin_edit(host, str(n)))
        editors[-1].transaction_manager.commit()
    for n, editor in enumerate(editors):
        editor.transaction_manager.begin()
        gather(editor, host.container, Hint("modified", f"again {n}", False))
    keep_house(host)
    for editor in editors:
        editor.transaction_manager.commit()
    assert len(set(logged_keys(host))) == 300


def test_an_edit_that_began_early_and_commits_late_is_logged_after_the_pointer(host):
    early = begin_edit(host, "early")
    host.put("late")
    assert logged_keys(host) == ["late"]
    early.transaction_manager.commit()
    assert logged_keys(host) == ["late", "early"]


def test_an_aborted_edit_logs_nothing_and_a_repeated_signal_once(host):
    begin_edit(host, "aborted").transaction_manager.abort()
    with host.editing():
        for _ in range(3):
            signals.modified.send(host, key="kept")
    assert logged_keys(host) == ["kept"]


def test_a_signal_from_another_hook_of_the_commit_is_logged(host):
    editor = begin_edit(host, "first")
    last = Hint("modified", "last", False)
    editor.transaction_manager.get().addBeforeCommitHook(gather, (editor, host.container, last))
    editor.transaction_manager.commit()
    assert logged_keys(host) == ["first", "last"]


def test_an_edit_that_spans_a_disable_and_an_enable_is_logged(host):
    editor = begin_edit(host, "spanning")
    host.manager.disable()
    host.manager.enable()
    editor.transaction_manager.commit()
    assert logged_keys(host) == ["spanning"]


def test_an_edit_in_the_transaction_that_enables_is_logged(tmp_path):
    host = MemoryHost(tmp_path, DB(None))
    with host.editing():
        install(host.connection.root())
        host.put("first")
    assert logged_keys(host) == ["first"]


@pytest.mark.parametrize("edited_at_once", [False, True])
def test_an_edit_that_is_undone_is_noticed_and_hides_no_later_one(tmp_path, edited_at_once):
    with closing(MemoryHost(tmp_path / "data", DB(str(tmp_path / "Data.fs")))) as host:
        host.manager.enable()
        host.put("secret", read=[])
        host.put("page")
        receiver = filled(host)
        host.protect("secret", None)
        publishing = host.db.undoLog(0, 1)[0]["id"]
        host.manager.run("search")
        with host.transactions as undoing:
            host.db.undo(publishing, undoing)
        assert host.manager.status()[0].backlog == 1
        if not edited_at_once:
            host.manager.run("search")
            assert list(receiver.records) == ["page"]
        host.protect("page", [])
        host.manager.run("search")
        assert (receiver.records, host.manager.status()[0].backlog) == ({}, 0)


def test_an_edit_can_be_undone_although_later_ones_have_used_its_lane(tmp_path):
    host = MemoryHost(tmp_path, DB(str(tmp_path / "Data.fs")))
    host.manager.enable()
    host.put("talk", read=[])
    receiver = filled(host)
    host.protect("talk", None)
    publishing = host.db.undoLog(0, 1)[0]["id"]
    host.set_group("staff", ["u"])
    host.manager.run("search")
    assert list(receiver.records) == ["talk"]
    with host.editing():
        host.db.undo(publishing, host.transactions.get())
    host.manager.run("search")
    assert receiver.records == {}
    host.put("later")
    host.manager.run("search")
    assert list(receiver.records) == ["later"]
    host.close()
