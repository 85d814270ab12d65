"""An agent knows what its receiver holds, however it came to it, or does not say "up to date"."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from pushsync_plugin.changes import Probe
from pushsync_plugin.errors import PushSyncError, ReceiverUnknown, UsageError
from pushsync_plugin.scheduling.housekeeping import keep_house
from pushsync_plugin.storage.opening import transact
from tests.memory_receiver import RECEIVERS, MemoryAgent, MemoryReceiver, attach, filled


def keys_in(path):
    with closing(sqlite3.connect(path)) as db:
        return sorted(key for (key,) in db.execute("SELECT key FROM records"))


def add_index(site, name="index", **options):
    site.manager.add_agent(name, "sqlite", **options)
    site.manager.run(name)
    return site.data_dir / f"{name}.sqlite"


def add_again(site, **options):
    site.manager.add_agent("again", "memory", settings={"url": "search"}, **options)


@pytest.mark.parametrize("protected_first", [False, True])
def test_an_index_is_taken_over_by_an_agent_that_starts_from_now(site, protected_first):
    index = add_index(site)
    site.manager.remove_agent("index")
    if protected_first:
        site.protect("talk", [])
    add_index(site, from_now=True)
    site.protect("talk", [])
    site.manager.run("index")
    assert keys_in(index) == ["event"]
    site.manager.disable(withdraw=True)
    assert keys_in(index) == []


def test_an_agent_that_has_not_met_its_index_is_not_up_to_date(site):
    site.manager.add_agent("index", "sqlite", from_now=True)
    assert site.manager.status()[0].state == "waiting"
    site.manager.run("index")
    assert site.manager.status()[0].summary == "Up to date."


@pytest.mark.parametrize("from_now", [False, True])
def test_the_next_agent_at_an_address_inherits_what_a_removed_one_left(site, from_now):
    site.put("never public", read=[])
    receiver = filled(site)
    receiver.listable = False
    site.manager.remove_agent("search")
    site.delete("talk")
    add_again(site, from_now=from_now)
    site.manager.run("again")
    assert list(receiver.records) == ["event"]
    assert "-never public" not in receiver.traffic


def test_nothing_is_inherited_if_the_user_says_that_the_receiver_is_empty(site):
    receiver = filled(site)
    site.manager.remove_agent("search")
    site.delete("talk")
    add_again(site, empty=True)
    site.manager.run("again")
    assert receiver.traffic == ["event"]


def test_resuming_a_loaded_agent_asks_once_what_its_receiver_holds(site):
    receiver = attach(site, options={"loaded": True})
    receiver.records, receiver.listable = {"talk": {}}, False
    site.protect("talk", [])
    with pytest.raises(ReceiverUnknown, match=r"--empty .* --adopt"):
        site.manager.resume("search")
    with pytest.raises(ReceiverUnknown, match="never run"):
        site.manager.disable(withdraw=True)
    assert site.manager.status()[0].state == "paused"
    site.manager.resume("search", adopt=True)
    site.manager.run("search")
    assert list(receiver.records) == ["event"]
    site.manager.pause("search")
    site.manager.resume("search")


def test_a_loaded_agent_that_can_look_for_itself_asks_nothing(site):
    index = add_index(site)
    site.manager.remove_agent("index")
    site.delete("talk")
    site.manager.add_agent("index", "sqlite", loaded=True)
    site.manager.resume("index")
    site.manager.run("index")
    assert keys_in(index) == ["event"]


def test_a_new_receiver_at_the_same_address_must_have_been_emptied(site):
    site.protect("talk", ["group:staff"])
    receiver = filled(site, principal="group:staff")
    with pytest.raises(ReceiverUnknown, match="--empty"):
        site.manager.update_agent("search", principal="anonymous", new_receiver=True)
    assert site.manager.describe("search").principal == "group:staff"
    receiver.records.clear()
    site.manager.update_agent("search", principal="anonymous", new_receiver=True, empty=True)
    site.manager.run("search")
    assert receiver.traffic == ["event"]


@pytest.mark.parametrize("wait", [False, True])
def test_agents_that_never_ran_still_empty_the_receivers_that_they_adopt(site, wait):
    receivers = [attach(site, name, options={"adopt": True}) for name in "ab"]
    for receiver in receivers:
        receiver.records = {"talk": {}, "stray": {}}
    site.manager.disable(withdraw=True, wait=wait)
    for name in () if wait else "ab":
        assert name in [schedule.name for schedule in keep_house(site)]
        site.manager.run(name)
    keep_house(site)
    assert [receiver.records for receiver in receivers] == [{}, {}]
    assert not site.manager.enabled


def test_a_second_agent_for_one_receiver_is_refused(site):
    filled(site)
    attach(site, "other")
    with pytest.raises(UsageError, match='"search" sends to the same receiver'):
        add_again(site, principal="group:staff")
    with pytest.raises(UsageError, match='"search" sends to the same receiver'):
        site.manager.update_agent("other", settings={"url": "search"})
    assert site.manager.agent_names() == ["other", "search"]


def test_an_existing_pair_needs_attention_until_one_goes_and_the_other_has_refilled(site):
    receiver = filled(site)
    attach(site, "other")

    def point_at_search(store):
        store.agent("other").configuration.revise(site.now(), settings={"url": "search"})

    transact(site, point_at_search)
    site.manager.run("other")
    assert [status.state for status in site.manager.status()] == ["needs attention"] * 2
    site.manager.remove_agent("other", withdraw=True)
    site.manager.run("search")
    assert sorted(receiver.records) == ["event", "talk"]
    assert site.manager.status()[0].healthy


@pytest.fixture
def known_by_identity(monkeypatch):
    """Receivers say who they are, and "alias" is another address of "search"."""
    monkeypatch.setattr(MemoryAgent, "probe", lambda agent: Probe(str(id(agent.receiver))))


def test_a_second_agent_is_also_stopped_if_it_comes_by_another_address(site, known_by_identity):
    site.protect("talk", ["group:staff"])
    receiver = filled(site)
    attach(site, "alias", principal="group:staff")
    RECEIVERS["alias"] = receiver
    assert "same receiver" in site.manager.run("alias").error
    assert receiver.traffic == []


def test_the_old_index_is_emptied_once_the_new_one_is_filled(site, tmp_path):
    old, new = add_index(site), tmp_path / "new.sqlite"
    said = site.manager.update_agent("index", settings={"path": str(new)})
    assert "withdrawn from the old receiver" in said
    site.protect("talk", [])
    keep_house(site)
    site.manager.run("index.old")
    assert keys_in(old) == ["event"], "It is kept current meanwhile."
    site.manager.run("index")
    assert (keys_in(old), keys_in(new), site.manager.agent_names()) == ([], ["event"], ["index"])


def test_a_copy_of_the_index_file_is_another_receiver(site, tmp_path):
    old = add_index(site)
    new = shutil.copy(old, tmp_path / "copy.sqlite")
    site.manager.update_agent("index", settings={"path": str(new)})
    site.manager.run("index")
    assert (keys_in(old), keys_in(new)) == ([], ["event", "talk"])


def test_going_back_to_the_old_address_empties_the_one_between(site, tmp_path):
    old, between = add_index(site), tmp_path / "between.sqlite"
    site.manager.update_agent("index", settings={"path": str(between)})
    site.manager.run("index", limit=1)
    site.manager.update_agent("index", settings={"path": ""})
    site.manager.run("index")
    assert (keys_in(old), keys_in(between)) == (["event", "talk"], [])
    assert site.manager.agent_names() == ["index"]


def test_a_new_address_of_the_same_receiver_empties_nothing(site, known_by_identity):
    receiver = RECEIVERS["alias"] = filled(site)
    site.manager.update_agent("search", settings={"url": "alias"})
    site.delete("talk")
    site.manager.run("search")
    assert sorted(receiver.traffic) == ["-talk", "event"]
    assert site.manager.agent_names() == ["search"]


def test_disabling_empties_an_old_address_too(site):
    old, RECEIVERS["new"] = filled(site), MemoryReceiver()
    site.manager.update_agent("search", settings={"url": "new"}, new_receiver=True)
    site.manager.disable(withdraw=True)
    assert (old.records, RECEIVERS["new"].records) == ({}, {})


def test_a_copy_of_the_site_never_touches_the_originals_receiver(site):
    original, RECEIVERS["own"] = filled(site), MemoryReceiver()
    site.identity = "staging"
    for name in ("search", None):
        with pytest.raises((PushSyncError, UsageError), match="copy"):
            site.manager.test_agent(name, agent_type="memory", settings={"url": "search"})
    site.manager.update_agent("search", settings={"url": "own"}, new_receiver=True)
    site.manager.confirm("search")
    site.manager.run("search")
    assert (original.traffic, sorted(RECEIVERS["own"].records)) == ([], ["event", "talk"])


def test_an_index_in_the_data_folder_is_a_moved_sites_own(site, tmp_path):
    add_index(site)
    site.identity, site.data_dir = "moved", site.data_dir.rename(tmp_path / "moved")
    site.protect("talk", [])
    site.manager.run("index")
    assert keys_in(site.data_dir / "index.sqlite") == ["event"]
    assert site.manager.status()[0].healthy


def test_an_audits_findings_stay_in_the_state_until_they_are_mended(site):
    receiver = filled(site)
    receiver.records["stray"] = {}
    site.manager.audit("search")
    site.manager.run("search")
    assert site.manager.status()[0].state == "needs attention"
    site.manager.audit("search", repair=True)
    site.manager.run("search")
    assert site.manager.status()[0].state == "idle"


def test_findings_that_were_only_backlog_go_with_it(site):
    filled(site)
    site.protect("talk", [])
    assert site.manager.audit("search").forbidden == ["talk"]
    site.manager.run("search")
    assert site.manager.status()[0].state == "idle"


def test_an_address_that_is_left_and_returned_to_before_any_cycle_is_still_known(site):
    first, RECEIVERS["second"] = filled(site), MemoryReceiver()
    for url in ("second", "search"):
        site.manager.update_agent("search", settings={"url": url}, new_receiver=True)
    site.manager.disable(withdraw=True)
    assert first.records == {}


def test_an_index_that_goes_with_its_agent_leaves_no_ledger_behind(site):
    for _ in range(2):
        site.manager.add_agent("embedded", "tantivy")
        run = site.manager.run("embedded")
        assert (run.examined, run.notice) == (3, "")
        site.manager.remove_agent("embedded")


def test_an_address_where_records_were_left_is_known_to_be_another_receiver(site):
    site.protect("talk", ["group:staff"])
    public, staff = filled(site), attach(site, "staff", principal="group:staff")
    site.manager.run("staff")
    site.manager.remove_agent("staff")
    site.manager.update_agent("search", settings={"url": "staff"})
    site.manager.run("search")
    assert (public.records, list(staff.records)) == ({}, ["event"])


def test_narrowing_reaches_the_old_address_while_the_new_one_is_down(site):
    site.protect("talk", ["group:staff"])
    old, RECEIVERS["new"] = filled(site, principal="group:staff"), MemoryReceiver(down=True)
    site.manager.update_agent("search", settings={"url": "new"}, new_receiver=True)
    site.manager.update_agent("search", principal="anonymous")
    site.manager.run("search")
    assert "talk" not in old.records
