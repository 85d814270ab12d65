from pushsync_plugin.cycle.task import DataSyncTask
from tests.memory_receiver import attach, filled


def test_the_backlog_counts_what_waits_in_lanes_and_with_no_worker_it_is_overdue(host):
    filled(host)
    for key in "abc":
        host.put(key)
    [status] = host.manager.status()
    assert (status.state, status.backlog, status.healthy) == ("waiting", 3, True)
    host.skew += 60
    [status] = host.manager.status()
    assert (status.state, status.healthy) == ("overdue", False)
    assert status.lag_seconds >= 60


def test_an_agent_with_nothing_to_do_is_overdue_once_its_sign_of_life_is(host):
    filled(host)
    host.skew += 200
    assert host.manager.status()[0].state == "idle"
    host.skew += 200
    assert host.manager.status()[0].state == "overdue"
    DataSyncTask(host, "search").run()
    assert host.manager.status()[0].state == "idle"


def test_one_agents_request_is_no_backlog_for_another(host):
    filled(host)
    attach(host, "other")
    assert [status.backlog for status in host.manager.status("search", "other")] == [0, 1]


def test_records_that_never_arrived_are_not_counted_as_at_the_receiver(host):
    host.category("cat")
    host.put("old", "cat")
    receiver = filled(host)
    receiver.down = True
    host.put("new", "cat")
    host.change("old", description="Edited")
    host.manager.run("search")
    assert host.manager.status()[0].records == 1
    assert "It was last tried at" in " ".join(host.manager.explain("search", "new").sentences)
    receiver.down = False
    host.manager.run("search")
    assert host.manager.status()[0].records == 2
    host.delete("cat")
    host.manager.run("search")
    assert host.manager.status()[0].records == 0
