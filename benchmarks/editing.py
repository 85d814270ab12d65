"""What an editor of the sample site pays."""

import subprocess
import time
from contextlib import contextmanager
from statistics import median

from benchmarks._running import PUSHSYNC
from benchmarks._sites import Sink, sample_site
from benchmarks.table import Row
from pushsync_plugin.scheduling.housekeeping import keep_house


def measure(scale):
    size = max(1000, int(100_000 * scale))
    repeats = max(40, int(400 * scale))
    with sample_site(size) as host, Sink() as sink:
        yield from _edit_cost(host, sink, repeats)
        yield _protection(host, size, repeats)


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def retitle(host, key, prefix=""):
    host.edit(lambda editor: editor.update(key, title=f"{prefix} {time.time()}"))


@contextmanager
def worker(host):
    command = [*PUSHSYNC, "--host", f"demo:{host.folder}", "worker"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def _edit_cost(host, sink, repeats):
    times = {None: [], 1: [], 20: []}
    for _ in range(5):
        for agents, found in times.items():
            host.manager.disable()
            if agents:
                host.manager.enable()
            for number in range(agents or 0):
                host.manager.add_agent(
                    f"agent{number}", "webhook", settings={"url": f"{sink.url}0?{number}"}
                )
            found += [seconds(lambda: retitle(host, "e0.0")) for _ in range(repeats // 2)]
    without, one, twenty = map(median, times.values())
    added = f"{(one - without) * 1000:.2f} ms added to {without * 1000:.2f} ms"
    yield Row(
        "Sample site: time of an edit", "the plugin disabled", one / without, None, False, added
    )
    yield Row("Time of an edit with 20 agents", "with 1", twenty / one, None, False)
    for name in host.manager.agent_names():
        host.manager.remove_agent(name)


def _protection(host, size, repeats):
    small = [{"key": f"s{n}", "type": "event", "parent": "small", "title": "x"} for n in range(10)]
    host.edit(lambda e: e.put_all([{"key": "small", "type": "category", "title": "x"}, *small]))
    times = {"all": [], "small": []}
    for number in range(repeats):
        read = None if number % 2 else ["group:staff"]
        for key, found in times.items():
            found.append(seconds(lambda k=key, r=read: host.edit(lambda e: e.update(k, read=r))))
    keep_house(host)
    ratio = median(times["all"]) / median(times["small"])
    return Row(f"Protecting a category of {size:,}, as the editor", "one of 10", ratio, 1.2, False)
