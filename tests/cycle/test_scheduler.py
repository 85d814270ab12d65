import threading

import pytest

from pushsync_plugin.cycle.scheduler import Scheduler
from tests.memory_receiver import attach
from tests.waiting import eventually


@pytest.fixture
def scheduler(site):
    scheduler = Scheduler(site)
    scheduler.start()
    yield scheduler
    scheduler.stop()


def test_one_slow_receiver_delays_no_other(site, scheduler):
    released, entered = threading.Event(), threading.Event()
    slow = attach(site, "slow", options={"paused": True})
    slow.on_push = lambda changes: entered.set() or (released.wait() and None)
    site.manager.resume("slow")
    entered.wait()
    quick = attach(site, "quick", every=0.05)
    site.put("new")
    eventually(lambda: "new" in quick.records)
    assert slow.records == {}
    released.set()
    eventually(lambda: "new" in slow.records)


def test_a_nudge_runs_an_agent_with_a_long_interval(site, scheduler):
    receiver = attach(site, every="1 day")
    eventually(lambda: site.manager.status()[0].state == "idle")
    site.put("new")
    site.manager.nudge("search")
    assert eventually(lambda: receiver.records.get("new"))["title"] == "new"


def test_the_jobs_empty_the_receivers_and_then_disable(site, scheduler):
    receiver = attach(site, every=0.05)
    eventually(lambda: receiver.records)
    site.manager.disable(withdraw=True, wait=False)
    eventually(lambda: not site.manager.enabled)
    assert receiver.records == {}
