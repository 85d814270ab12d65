"""What a release stored opens, whole, in this one."""

import gzip

import pytest
from ZODB import DB

from pushsync_plugin.agents.registry import register_agent_type
from pushsync_plugin.storage.store import FORMAT
from tests.memory_host import MemoryHost
from tests.memory_receiver import RECEIVERS, MemoryAgent, MemoryReceiver
from tests.storage.write_release import RELEASED


@pytest.mark.parametrize("storage_format", range(1, FORMAT + 1))
def test_a_released_database_opens_and_its_work_is_finished(storage_format, tmp_path):
    packed = (RELEASED / f"format-{storage_format}.fs.gz").read_bytes()
    (tmp_path / "Data.fs").write_bytes(gzip.decompress(packed))
    host = MemoryHost(tmp_path, DB(str(tmp_path / "Data.fs")))
    host.skew = 3600
    manager = host.manager
    for name in ("memory", "awaiting"):
        register_agent_type(name, MemoryAgent)
    RECEIVERS.update({name: MemoryReceiver() for name in manager.agent_names()})

    with manager.open_agent("search") as agent:
        assert (agent.settings.secret, agent.settings.omit) == ("kept secret", ("people",))
    assert [each.key for each in manager.failed("search")] == ["refused"]
    assert manager.runs("search")[-1].sent == 6
    assert manager.last_audit("search").failed == 1
    assert [(s.name, s.pending) for s in manager.status() if s.pending] == [("awaiting", 1)]

    manager.resume("paused")
    for name in manager.agent_names():
        manager.run(name)
    in_lanes = {f"in a lane {number}" for number in range(20)}
    # Format 1 does not say whether a failed record's old copy shows a path that is now private.
    assert set(RECEIVERS["search"].traffic) - {"-refused"} == {
        "-deleted",
        "-expiring",
        "in flight",
        "refused",
        *in_lanes,
    }
    assert RECEIVERS["awaiting"].traffic == ["kept"]
    assert set(RECEIVERS["paused"].traffic) == {"in flight", "refused", *in_lanes}
    assert [status.backlog for status in manager.status()] == [0, 0, 0]
    host.close()
