"""Restores, copies and adoption."""

import shutil

import pytest
from ZODB import DB

from pushsync_plugin.cycle.task import DataSyncTask
from pushsync_plugin.errors import PushSyncError
from tests.memory_host import MemoryHost
from tests.memory_receiver import attach, filled


@pytest.fixture
def restored(tmp_path):
    """A site that went on after its backup, and was then put back; and its receiver."""
    path = tmp_path / "Data.fs"
    host = MemoryHost(tmp_path / "data", DB(str(path)))
    host.manager.enable()
    host.put("edited")
    host.put("deleted")
    host.put("published", read=[])
    receiver = filled(host)
    shutil.copy(path, tmp_path / "backup.fs")
    host.change("edited", title="After the backup")
    host.delete("deleted")
    host.protect("published", None)
    host.put("created")
    host.manager.run("search")
    host.close()
    host = MemoryHost(tmp_path / "data", DB(str(tmp_path / "backup.fs")))
    yield host, receiver
    host.close()


def titles(receiver):
    return {key: record["title"] for key, record in receiver.records.items()}


def test_a_restore_is_noticed_and_the_receiver_converges_with_rising_versions(restored):
    host, receiver = restored
    highest = receiver.batches[-1][0].version
    receiver.batches.clear()
    host.skew = -3600
    host.manager.run("search")
    assert titles(receiver) == {"edited": "edited", "deleted": "deleted"}
    assert min(batch[0].version for batch in receiver.batches) > highest


def test_restored_converges_where_the_restore_left_no_sign(restored):
    host, receiver = restored
    shutil.rmtree(host.data_dir)
    receiver.listable = False
    assert host.manager.run("search").sent == 0
    host.manager.restored()
    host.manager.run("search")
    assert titles(receiver) == {"edited": "edited", "deleted": "deleted", "created": "created"}


def test_an_agent_from_now_withdraws_an_old_record_that_it_sent_only_after_the_backup(site):
    receiver = filled(site, options={"from_now": True})
    receiver.listable, receiver.records["talk"] = False, {"title": "After the backup"}
    site.manager.restored()
    site.manager.run("search")
    assert (receiver.traffic, site.manager.status()[0].backlog) == ([], 0)
    assert site.manager.audit("search").counts == {"missing": 0, "stale": 0, "forbidden": 0}
    site.protect("talk", [])
    site.manager.run("search")
    assert receiver.records == {}


def test_adopting_withdraws_what_is_unreadable_and_what_the_site_never_had(site):
    site.protect("talk", [])
    receiver = attach(site, options={"adopt": True})
    receiver.records = {"talk": {}, "stray": {}, "event": {}}
    site.manager.run("search")
    assert titles(receiver) == {"event": "event"}


def test_a_record_deleted_before_the_adoption_reaches_it_is_withdrawn(site):
    receiver = attach(site, options={"adopt": True})
    receiver.records, receiver.listable = {"talk": {}}, False
    site.delete("talk")
    site.manager.run("search")
    assert list(receiver.records) == ["event"]


def test_a_copy_of_the_site_pushes_nothing_until_it_is_confirmed(site):
    receiver = filled(site)
    site.identity = "staging"
    site.delete("talk")
    DataSyncTask(site, "search").run()
    site.manager.run("search")
    with pytest.raises(PushSyncError, match="copy"):
        site.manager.disable(withdraw=True)
    assert receiver.traffic == []
    assert site.manager.status()[0].state == "needs confirmation"
    site.manager.confirm("search")
    site.manager.run("search")
    assert list(receiver.records) == ["event"]


def test_a_restore_shows_as_backlog_and_the_run_says_what_may_remain(restored):
    host, receiver = restored
    receiver.listable = False
    next(host.data_dir.rglob("*.keys")).unlink()  # As if another machine had done the sending.
    assert host.manager.status()[0].backlog == 1
    assert "cannot be listed" in host.manager.run("search").notice
    assert "restored from a backup" in host.manager.status()[0].summary


def test_a_data_folder_that_was_put_back_too_is_noticed_once(site, tmp_path):
    receiver = filled(site)
    shutil.copytree(site.data_dir, tmp_path / "backup")
    shutil.rmtree(site.data_dir)
    (tmp_path / "backup").rename(site.data_dir)
    for _ in range(2):
        site.manager.run("search")
    assert receiver.traffic == ["event", "talk"]


def test_an_adoption_withdraws_before_it_sends(site):
    site.protect("talk", [])
    receiver = attach(site, options={"adopt": True}, batch=1)
    site.manager.run("search")
    assert receiver.traffic == ["-talk", "event"]
    assert receiver.batches[1][0].in_doubt


def test_a_restore_withdraws_what_came_after_the_backup_and_names_no_other_key(restored):
    host, receiver = restored
    receiver.listable = False
    host.put("never public", read=[])
    host.manager.run("search")
    assert titles(receiver) == {"edited": "edited", "deleted": "deleted"}
    assert "-never public" not in receiver.traffic


def test_a_copy_of_the_data_folder_sends_no_key_that_was_never_public(site, tmp_path):
    site.put("never public", read=[])
    receiver = filled(site)
    site.data_dir = shutil.copytree(site.data_dir, tmp_path / "copy")
    site.manager.run("search")
    assert 'run "pushsync restored"' in site.manager.status()[0].question
    assert site.manager.confirm("search")
    site.manager.run("search")
    assert receiver.traffic == ["event", "talk"]
    assert site.manager.status()[0].healthy


def test_nor_does_confirming_a_site_that_has_moved(site):
    site.put("never public", read=[])
    receiver = filled(site)
    site.identity = "moved"
    site.manager.confirm("search")
    site.manager.run("search")
    assert receiver.traffic == ["event", "talk"]
