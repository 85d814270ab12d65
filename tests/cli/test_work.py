from datetime import UTC, datetime

import pytest

from pushsync_plugin.control.manager import DataSyncAgentManager
from tests.memory_receiver import attach, filled


def test_status_follows_an_edit_through_an_outage(host, pushsync, receiver):
    def status(exits):
        [agent] = pushsync.json("status", exits)
        assert agent.keys() >= {"name", "pointer", "failed", "lag_seconds", "last_run"}
        return agent["state"], agent["backlog"]

    host.change("talk", title="New")
    assert status(0) == ("waiting", 1)
    host.skew += 3600
    assert status(1) == ("overdue", 1)
    receiver.down = True
    assert "The receiver is down" in pushsync("run", exits=1).stdout
    assert status(1) == ("failing", 1)
    receiver.down = False
    pushsync("run")
    assert status(0) == ("idle", 0)
    assert [run["sent"] for run in pushsync.json("runs search --limit 2")] == [1, 0]


def test_one_failing_agent_stops_no_other(host, pushsync):
    attach(host, "broken").down = True
    attach(host, "sound")
    assert {run["name"]: run["sent"] for run in pushsync.json("run", exits=1)} == {
        "broken": 0,
        "sound": 1,
    }


def test_work_that_a_limit_leaves_is_no_failure(host, pushsync):
    attach(host, principal="everything")
    [run] = pushsync.json("run --limit 1")
    assert (run["sent"], run["backlog"]) == (1, 1)


@pytest.mark.parametrize("keys", ["", "talk"])
def test_a_refused_record_is_listed_until_a_retry_delivers_it(host, pushsync, receiver, keys):
    receiver.refuses.add("talk")
    host.change("talk", title="New")
    assert "pushsync failed search" in pushsync("run", exits=1).stdout
    assert "It is not welcome" in pushsync("failed search").stdout
    pushsync(f"retry search {keys}", exits=1)
    receiver.refuses.clear()
    pushsync(f"retry search {keys}")
    assert pushsync.json("failed search") == []
    assert receiver.records["talk"]["title"] == "New"


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ("--by start --since 2024-05-02 --until 2024-05-03", {"may2", "may3"}),
        ("--until 2024-05-03", set()),
        ("--under may1", {"may1"}),
    ],
)
def test_export_sends_the_selection_once_and_again_only_by_force(host, pushsync, options, sent):
    for day in range(1, 5):
        host.put(f"may{day}", "cat", start=datetime(2024, 5, day, 12, tzinfo=UTC))
    receiver = filled(host, options={"from_now": True})
    counts = [
        pushsync.json(f"export search {options} {force}")[0]["sent"]
        for force in ("", "", "--force")
    ]
    assert counts == [len(sent), 0, len(sent)]
    assert set(receiver.records) == sent


def test_an_export_that_a_worker_took_over_is_reported(host, pushsync, receiver, monkeypatch):
    run = DataSyncAgentManager.run
    monkeypatch.setattr(DataSyncAgentManager, "run", lambda *a, **_: run(*a) and run(*a))
    assert "a worker did it meanwhile: sent 1" in pushsync("export search --force").stdout


def test_preview_and_explain_tell_what_waits_and_send_nothing(host, pushsync, receiver):
    host.protect("talk", [])
    host.put("new", "cat")
    preview = pushsync.json("preview search")
    assert (preview["send"], preview["withdraw"]) == (["new"], ["talk"])
    assert "send 1 and withdraw 1" in pushsync("preview search").stdout
    assert "not at the receiver" in pushsync("explain search minutes").stdout
    assert receiver.traffic == []


def test_audit_exits_with_1_until_the_differences_are_repaired(pushsync, receiver):
    receiver.records["minutes"] = receiver.records.pop("talk")
    report = pushsync.json("audit search", exits=1)
    assert (report["missing"], report["forbidden"]) == (["talk"], ["minutes"])
    receiver.down = True
    pushsync("audit search --repair", exits=1)
    receiver.down = False
    assert pushsync.json("audit search --repair")["repaired"]
    pushsync("audit search")
    assert set(receiver.records) == {"talk"}


def test_a_mass_deletion_that_a_sweep_finds_waits_for_confirm(host, pushsync, receiver):
    host.silent = True
    host.delete("cat")
    assert "Confirm" in pushsync("sweep", exits=1).stdout
    assert receiver.traffic == []
    pushsync("confirm search")
    pushsync("run")
    assert receiver.traffic == ["-talk"]


def test_restored_sends_everything_again_and_says_what_may_remain(pushsync, receiver):
    receiver.records["talk"] = {"title": "From after the backup"}
    assert "--empty" in pushsync("restored").stdout
    pushsync("run")
    assert receiver.records["talk"]["title"] == "talk"


def test_an_sqlite_index_is_tested_rebuilt_and_checked(pushsync):
    pushsync("agent add index sqlite")
    pushsync("run")
    assert pushsync("agent test index").stdout
    assert pushsync.json("rebuild index")[0]["sent"] == 1
    assert pushsync.json("audit index")["checked"] == 1
    assert pushsync.json("check index --no-celery")["checks"]


def test_a_key_cannot_steer_the_terminal(host, pushsync, receiver):
    key = "red\x1b]0;title\x07"
    receiver.refuses.add(key)
    host.put(key, "cat")
    said = pushsync("preview search").output + pushsync("run", exits=1).output
    said += pushsync("failed search").output
    assert "red" in said
    assert "\x1b" not in said
