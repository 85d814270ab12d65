"""The sqlite agent under the real cycle."""

import sqlite3
from contextlib import closing

import pytest

from pushsync_plugin.errors import SettingError


@pytest.fixture
def file(host):
    host.put("a", title="Talk one")
    host.put("b", title="Talk two")
    host.manager.add_agent("index", "sqlite")
    host.manager.run("index")
    return host.data_dir / "index.sqlite"


def found_after_a_cycle(host):
    assert not host.manager.run("index").error
    with host.manager.open_agent("index") as agent:
        return sorted(hit.key for hit in agent.search("talk"))


def test_a_deleted_file_is_refilled(host, file):
    file.unlink()
    assert found_after_a_cycle(host) == ["a", "b"]


def test_other_accounts_cannot_read_a_restricted_agents_file(host, file):
    host.manager.add_agent("staff", "sqlite", principal="everything")
    host.manager.run("staff")
    assert not file.with_stem("staff").stat().st_mode & 0o007
    assert file.stat().st_mode & 0o004


def test_the_file_is_closed_to_other_accounts_once_when_its_agent_gets_more_rights(host, file):
    host.protect("a", ["group:staff"])
    host.manager.update_agent("index", principal="everything")
    assert found_after_a_cycle(host) == ["a", "b"]
    assert file.stat().st_mode & 0o777 == 0o640
    file.chmod(0o644)
    host.put("c", title="Talk three")
    assert found_after_a_cycle(host) == ["a", "b", "c"]
    assert file.stat().st_mode & 0o777 == 0o644


def test_the_time_of_change_goes_when_it_is_omitted_and_comes_back(host, file):
    for omit, dated in (("modified", 0), ("", 2)):
        host.manager.update_agent("index", settings={"omit": omit})
        host.manager.run("index")
        with closing(sqlite3.connect(file)) as db, db:
            assert db.execute("SELECT count(modified) FROM records").fetchone() == (dated,)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE records SET modified = NULL WHERE key = 'a'")
    assert host.manager.audit("index").differences == 1


def test_an_old_copy_of_the_file_is_brought_up_to_date(host, file):
    backup = file.read_bytes()
    host.protect("a", ["group:staff"])
    host.put("c", title="Talk three")
    assert found_after_a_cycle(host) == ["b", "c"]
    file.write_bytes(backup)
    assert found_after_a_cycle(host) == ["b", "c"]


def test_a_new_agent_with_fewer_rights_inherits_no_records(host, file):
    host.put("secret", title="Talk for staff", read=["group:staff"])
    host.put("gone", title="Talk that is deleted")
    host.manager.update_agent("index", principal="everything")
    assert found_after_a_cycle(host) == ["a", "b", "gone", "secret"]
    host.manager.remove_agent("index")
    host.delete("gone")
    host.manager.add_agent("index", "sqlite")
    assert found_after_a_cycle(host) == ["a", "b"]


def test_an_audit_finds_and_repairs_edits_by_hand(host, file):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(
            """UPDATE records SET title = 'Defaced' WHERE key = 'a';
            DELETE FROM records WHERE key = 'b';
            INSERT INTO records (key, title) VALUES ('stray', 'Talk by hand');"""
        )
    assert host.manager.audit("index", repair=True).differences == 3
    assert found_after_a_cycle(host) == ["a", "b"]
    assert host.manager.audit("index").differences == 0


def test_a_rebuild_under_edits_ends_with_a_clean_audit_and_nothing_to_send(host, file):
    host.manager.update_agent("index", settings={"batch": 1})
    host.manager.rebuild("index")
    host.manager.run("index", limit=1)
    assert len(list(host.data_dir.glob("index.sqlite*"))) == 2
    host.delete("a")
    host.put("c", title="Talk three")
    assert found_after_a_cycle(host) == ["b", "c"]
    assert list(host.data_dir.glob("index.sqlite*")) == [file]
    assert host.manager.run("index").sent == 0
    assert host.manager.audit("index").differences == 0


@pytest.mark.parametrize(("path", "cause"), [(".", "is a folder"), ("notes/a/b", "is a file")])
def test_a_path_that_can_be_no_file_is_refused_at_once(host, tmp_path, path, cause):
    (tmp_path / "notes").touch()
    with pytest.raises(SettingError, match=cause):
        host.manager.add_agent("index", "sqlite", settings={"path": tmp_path / path})
