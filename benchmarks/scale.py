"""The sample site at a million records, against smaller ones."""

import random
import time
from contextlib import ExitStack
from statistics import median

from benchmarks._sites import TALKS_AN_EVENT, Sink, sample_site
from benchmarks.editing import retitle, seconds, worker
from benchmarks.table import Row
from pushsync_plugin.settings import IAgentSettings

BATCH = IAgentSettings["batch"].default
WITHDRAWALS = 10


def measure(scale):
    large = max(25_000, int(1_000_000 * scale))
    medium, small = large // 10, large // 100
    with ExitStack() as stack:
        sink = stack.enter_context(Sink())
        hosts = {size: stack.enter_context(sample_site(size)) for size in (small, medium, large)}
        exports = {size: _export(host, sink, size) for size, host in hosts.items()}
        edits = {small: [], large: []}
        chance = random.Random(1)
        for _ in range(200):
            for size, found in edits.items():
                key = f"e{chance.randrange(size // (TALKS_AN_EVENT + 1))}.5"
                host = hosts[size]
                found.append(
                    seconds(lambda h=host, k=key: (retitle(h, k), h.manager.run("search")))
                )

    (time_large, memory_large, withdrawal), (time_medium, memory_medium, _) = (
        exports[large],
        exports[medium],
    )
    against = f"of {medium:,}"
    detail = f"{large / time_large:,.0f} records a second"
    yield Row(
        f"Time of an export of {large:,}", against, time_large / time_medium, 11, False, detail
    )
    detail = f"{memory_large / 1024:.0f} MB, the worker's peak"
    yield Row(
        f"Memory of an export of {large:,}",
        against,
        memory_large / memory_medium,
        1.3,
        False,
        detail,
    )
    work, detail = (
        f"A withdrawal during an export of {large:,}",
        f"the slowest: {withdrawal * 1000:.0f} ms",
    )
    yield Row(work, "one second", withdrawal, 1, False, detail)
    one, other = median(edits[large]), median(edits[small])
    work = f"One edit and its cycle in a site of {large:,}"
    yield Row(work, f"a site of {small:,}", one / other, 1.5, False, f"{one * 1000:.1f} ms")


def _export(host, sink, size):
    """The seconds and peak kilobytes of a worker's export, and its slowest withdrawal."""
    host.manager.add_agent("search", "webhook", settings={"url": sink.url})
    start, delays = sink.changes.value, []
    with worker(host) as process:
        for number in range(1, WITHDRAWALS + 1):
            while sink.changes.value - start < max(2 * BATCH, size * number / (WITHDRAWALS + 2)):
                time.sleep(0.02)
            key = f"e0.{number}"
            delays.append(
                sink.wait_for_mark(lambda k=key: host.edit(lambda e: e.update(k, read=[])))
            )
        while host.manager.status()[0].backlog:
            time.sleep(0.5)
        memory = _peak_memory(process.pid)
    assert sink.changes.value - start == size + WITHDRAWALS
    return sum(run.seconds for run in host.manager.runs("search")), memory, max(delays)


def _peak_memory(process_id):
    # Its resource usage would include the memory of this process, from before it started.
    with open(f"/proc/{process_id}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
