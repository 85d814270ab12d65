"""One test for each trap of the design."""

import threading

import pytest

from pushsync_plugin.agents.registry import register_agent_type
from pushsync_plugin.changes import DELIVERED, Pending, Receipt, Refused, Unavailable
from pushsync_plugin.cycle.task import DataSyncTask
from pushsync_plugin.records import Page
from tests.memory_host import MemorySnapshot
from tests.memory_receiver import MemoryAgent, attach, filled


def failed_keys(site):
    return [each.key for each in site.manager.failed("search")]


def test_a_record_in_doubt_is_sent_again_though_its_fingerprint_is_the_confirmed_one(site):
    receiver = filled(site)
    receiver.loses_replies = True
    site.change("talk", title="A passing title")
    site.manager.run("search")
    receiver.loses_replies = False
    site.change("talk", title="talk")
    site.manager.run("search")
    assert receiver.records["talk"]["title"] == "talk"


def test_a_record_in_doubt_is_withdrawn_though_it_was_never_confirmed(site):
    receiver = attach(site)
    receiver.loses_replies = True
    site.manager.run("search")
    assert "talk" in receiver.records
    receiver.loses_replies = False
    site.delete("cat")
    site.manager.run("search")
    assert receiver.records == {}


def test_the_ledger_lists_what_was_beneath_a_deleted_container(site):
    site.put("elsewhere")
    receiver = filled(site)
    site.delete("cat")
    assert site.manager.run("search").examined <= 4
    assert sorted(receiver.traffic) == ["-event", "-talk"]


def test_a_move_updates_the_ledgers_ancestors_even_where_nothing_is_sent(site):
    site.category("other")
    receiver = filled(site, omit="path")
    site.change("event", parent="other")
    site.manager.run("search")
    assert receiver.traffic == []
    site.delete("other")
    site.manager.run("search")
    assert receiver.records == {}


def test_a_container_made_anew_elsewhere_does_not_hide_its_old_children(site):
    site.category("other")
    receiver = filled(site, batch=1)
    with site.editing():
        site.delete("cat")
        site.put("event", "other", type="event")
    site.manager.run("search")
    assert list(receiver.records) == ["event"]


def test_a_walk_resumes_from_a_key_though_earlier_ones_were_deleted(site):
    for n in range(6):
        site.put(f"t{n}", "event")
    receiver = attach(site, batch=2)
    site.manager.run("search", limit=3)
    site.delete("t0")
    site.delete("t1")
    site.manager.run("search")
    assert sorted(receiver.records) == ["event", "t2", "t3", "t4", "t5", "talk"]


def test_frequent_hints_for_one_root_cannot_starve_the_tail_of_its_walk(site):
    for n in range(10):
        site.put(f"t{n}", "event")
    receiver = filled(site, batch=2)
    for n in range(12):
        site.change("cat", title=f"Title {n}")
        site.manager.run("search", limit=2)
    assert "talk" in receiver.traffic
    site.manager.run("search")
    assert {record["path"][0]["title"] for record in receiver.records.values()} == {"Title 11"}


def test_settling_a_send_keeps_a_hint_that_arrived_meanwhile(site):
    receiver = filled(site)

    def edit_once(changes):
        receiver.on_push = None
        site.change("talk", title="Second")

    receiver.on_push = edit_once
    site.change("talk", title="First")
    site.manager.run("search")
    assert [change.record.title for [change] in receiver.batches] == ["First", "Second"]


def test_a_record_that_cannot_be_loaded_fails_alone_and_is_not_read_as_gone(site):
    receiver = filled(site)
    site.change("talk", broken="content")
    site.change("event", description="Still arrives")
    site.manager.run("search")
    assert receiver.traffic == ["event"]
    assert failed_keys(site) == ["talk"]


def test_a_record_whose_rights_cannot_be_decided_is_withdrawn_and_listed(site):
    receiver = filled(site)
    site.change("talk", broken="rights")
    site.manager.run("search")
    assert receiver.traffic == ["-talk"]
    assert failed_keys(site) == ["talk"]
    site.delete("cat")
    site.manager.run("search")
    assert failed_keys(site) == []


def test_an_outage_of_the_host_only_aborts_the_batch(site):
    receiver = filled(site)
    site.change("talk", title="New")
    site.outage = OSError("The directory is down.")
    assert "The directory is down." in site.manager.run("search").error
    assert (receiver.traffic, failed_keys(site)) == ([], [])
    site.outage = None
    site.manager.run("search")
    assert receiver.traffic == ["talk"]


def test_a_refused_update_leaves_the_old_copy_unless_its_readers_changed(site):
    receiver = filled(site, principal="everything")
    receiver.refuses = {"talk"}
    site.change("talk", title="Refused")
    site.manager.run("search")
    assert receiver.records["talk"]["title"] == "talk"
    site.protect("cat", ["group:staff"])
    site.manager.run("search")
    assert list(receiver.records) == ["event"]
    assert failed_keys(site) == ["talk"]


def test_a_withdrawal_is_never_given_up(site):
    receiver = filled(site)
    receiver.refuses = {"-talk"}
    site.delete("talk")
    for _ in range(20):
        DataSyncTask(site, "search").run()
        site.skew += 901
    assert receiver.traffic == ["-talk"] * 20
    receiver.refuses = set()
    DataSyncTask(site, "search").run()
    assert "talk" not in receiver.records
    assert failed_keys(site) == []


def test_a_failed_record_is_tried_again_when_it_changes_and_after_a_long_back_off(site):
    receiver = filled(site)
    receiver.refuses = {"talk"}
    for title, skew, attempts in [("One", 0, 1), ("One", 60, 1), ("Two", 0, 2), ("Two", 7300, 3)]:
        site.change("talk", title=title)
        site.skew += skew
        site.manager.run("search")
        assert receiver.traffic == ["talk"] * attempts


def test_a_receivers_fault_backs_off_and_fails_no_record(site):
    receiver = attach(site)
    attempts = []
    receiver.on_push = lambda changes: attempts.append(1) or Unavailable("Wrong password.")
    for _ in range(5):
        DataSyncTask(site, "search").run()
    [status] = site.manager.status()
    assert (len(attempts), status.state, status.failed, status.backlog) == (1, "failing", 0, 2)
    receiver.on_push = None
    site.skew += 6
    DataSyncTask(site, "search").run()
    assert site.manager.status()[0].state == "idle"


def test_versions_only_rise_even_if_the_clock_goes_back(site):
    receiver = filled(site)
    for n in range(3):
        site.skew -= 1000
        site.change("talk", title=f"Title {n}")
        site.manager.run("search")
    versions = [change.version for [change] in receiver.batches]
    assert versions == sorted(set(versions))
    assert len(versions) == 3


def test_a_request_that_lands_late_is_sent_over_and_that_is_no_backlog(site):
    receiver = filled(site)
    late = []
    receiver.on_push = lambda changes: late.extend(changes) or Unavailable("No.", unanswered=True)
    site.change("talk", title="Late")
    site.manager.run("search")
    receiver.on_push = None
    site.protect("talk", [])
    site.manager.run("search")
    receiver.apply(late[0])
    assert site.manager.status()[0].backlog == 0
    site.skew += 61
    DataSyncTask(site, "search").run()
    assert "talk" not in receiver.records


def test_a_job_that_lost_its_lease_sends_no_more_and_its_flight_goes_back_in_doubt(site):
    receiver = attach(site, batch=1)
    frozen, thawed = threading.Event(), threading.Event()

    def freeze(changes):
        receiver.on_push = None
        frozen.set()
        thawed.wait()

    receiver.on_push = freeze
    first = threading.Thread(target=DataSyncTask(site, "search").run)
    first.start()
    frozen.wait()
    site.protect("event", [])
    assert DataSyncTask(site, "search").run().examined == 0
    site.skew += 2 * 30 + 1
    DataSyncTask(site, "search").run()
    thawed.set()
    first.join()
    assert receiver.traffic == ["-event", "event"]
    site.manager.run("search")
    assert receiver.records == {}


def test_a_jobs_commits_stay_small_however_much_there_is_to_do(site):
    with site.editing():
        for n in range(3000):
            site.put(f"t{n:04}", "event", description="text " * 200)
    attach(site, batch=100)
    start = site.db.lastTransaction()
    site.manager.run("search")
    sizes = [sum(len(r.data) for r in commit) for commit in site.db.storage.iterator(start)]
    assert max(sizes[1:]) < 50_000


class Acknowledging(MemoryAgent):
    def push(self, changes):
        super().push(changes)
        return Pending(str(len(self.receiver.batches)), within=100)

    def poll(self, tickets):
        return [receipt for receipt in self.receiver.receipts if receipt.ticket in tickets]


@pytest.fixture
def acknowledging(site):
    register_agent_type("acknowledging", Acknowledging)
    receiver = attach(site, agent_type="acknowledging", under="talk")
    receiver.receipts = []
    site.manager.run("search")
    return receiver


def test_an_acknowledgement_settles_only_the_version_it_names(site, acknowledging):
    site.change("talk", title="Second")
    site.manager.run("search")
    acknowledging.receipts = [Receipt("1", {"talk": DELIVERED})]
    site.manager.run("search")
    assert site.manager.status()[0].pending == 1
    acknowledging.receipts = [Receipt("2", [DELIVERED])]
    site.manager.run("search")
    assert site.manager.status()[0].backlog == 0
    assert acknowledging.traffic == ["talk", "talk"]


def test_with_no_acknowledgement_by_the_deadline_it_is_sent_again(site, acknowledging):
    site.skew += 101
    site.manager.run("search")
    assert acknowledging.traffic == ["talk", "talk"]
    acknowledging.receipts = [Receipt("2", {"talk": Refused("Row 1 is bad.")})]
    site.manager.run("search")
    assert [each.reason for each in site.manager.failed("search")] == ["Row 1 is bad."]


@pytest.mark.parametrize(
    ("change", "traffic"),
    [
        ({"principal": "group:staff"}, ["private"]),
        ({"settings": {"under": "talk"}}, ["-event"]),
        ({"settings": {"outside": "event"}}, ["-event", "-talk"]),
        ({"settings": {"rules": "type:event"}}, ["-talk"]),
        ({"settings": {"omit": "title"}}, ["event", "talk"]),
        ({"settings": {"batch": 7, "secret": "rotated"}}, []),
    ],
)
def test_a_new_principal_scope_rule_or_format_rechecks_everything(site, change, traffic):
    site.put("private", "event", read=["group:staff"])
    receiver = filled(site)
    site.manager.update_agent("search", **change)
    site.manager.run("search")
    assert sorted(receiver.traffic) == traffic


@pytest.mark.parametrize(
    ("new_receiver", "traffic"), [(False, ["-talk", "event"]), (True, ["event"])]
)
def test_a_changed_address_keeps_the_ledger_in_doubt_unless_the_receiver_is_new(
    site, new_receiver, traffic
):
    filled(site)
    second = attach(site, "second")
    site.manager.remove_agent("second")
    site.delete("talk")
    site.manager.update_agent("search", settings={"url": "second"}, new_receiver=new_receiver)
    site.manager.run("search")
    assert second.traffic == traffic


def test_the_sweep_and_the_audit_respect_from_now(site):
    receiver = filled(site, principal="user:u", options={"from_now": True})
    site.put("new", "event")
    site.change("cat", title="Renamed")
    site.set_group("staff", [])
    site.manager.sweep("search")
    site.manager.run("search")
    assert receiver.traffic == ["new"]
    assert site.manager.audit("search").differences == 0


def test_the_sweep_and_the_audit_respect_added_only(site):
    receiver = filled(site, rules="added")
    site.change("event", description="Changed")
    site.delete("talk")
    site.manager.sweep("search")
    site.manager.run("search")
    assert receiver.traffic == []
    assert site.manager.audit("search").differences == 0


def test_a_principal_that_no_longer_exists_reads_no_more_than_anonymous(site):
    site.protect("talk", ["group:staff"])
    receiver = filled(site, principal="group:staff")
    site.set_group("staff", None)
    site.manager.run("search")
    assert list(receiver.records) == ["event"]


def test_the_daily_sweep_finds_edits_that_fired_no_signal(site):
    for n in range(10):
        site.put(f"t{n}", "event")
    receiver = filled(site)
    site.silent = True
    site.change("talk", title="Quiet")
    site.put("new", "event")
    site.delete("t0")
    DataSyncTask(site, "search").run()
    assert receiver.traffic == []
    site.skew += 86400
    DataSyncTask(site, "search").run()
    assert sorted(receiver.traffic) == ["-t0", "new", "talk"]


def test_the_sweep_asks_before_a_mass_deletion_but_never_for_rights(site):
    site.put("other")
    receiver = filled(site)
    site.silent = True
    site.delete("event")
    site.protect("other", [])
    site.manager.sweep("search")
    site.manager.run("search")
    assert receiver.traffic == ["-other"]
    assert site.manager.status()[0].state == "needs confirmation"
    assert site.manager.confirm("search")
    site.manager.run("search")
    assert receiver.records == {}
    assert site.manager.status()[0].state == "idle"


def test_a_short_listing_deletes_nothing(site, monkeypatch):
    receiver = filled(site)
    monkeypatch.setattr(MemorySnapshot, "walk", lambda *_: Page([], None))
    site.manager.sweep("search")
    assert site.manager.run("search").error == ""
    assert receiver.traffic == []


def test_a_record_shows_no_unreadable_ancestor_and_anonymous_sees_only_itself_as_reader(site):
    site.protect("cat", ["group:staff"])
    site.protect("event", ["anonymous", "user:u"])
    talk = filled(site).records["talk"]
    assert [ancestor["key"] for ancestor in talk["path"]] == ["event"]
    assert talk["readers"] == ["anonymous"]
