"""Exports, rechecks and catching up in the sample site, to a webhook."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import orjson
import requests

from benchmarks._sites import TALKS_AN_EVENT, Sink, forget_caches, sample_site
from benchmarks.table import Row
from pushsync_plugin.formats.json import as_document
from pushsync_plugin.settings import IAgentSettings

ROUNDS = 3


def measure(scale):
    size = max(2500, int(50_000 * scale))
    with sample_site(size) as host, Sink() as sink:
        rounds = [_round(host, sink, size) for _ in range(ROUNDS)]
        stored = _bytes_for_one_agent(host, sink)

    def ratio(first, second, clock=0):
        return median(each[first][clock] / each[second][clock] for each in rounds)

    def spread(first, second, clock=0, share=1):
        ratios = [each[first][clock] / each[second][clock] * share for each in rounds]
        return f"from {min(ratios):.2f} to {max(ratios):.2f}"

    def rate(name, count=size):
        return (
            f"{count:,} records, {count / median(each[name][0] for each in rounds):,.0f} a second"
        )

    bare = "a bare loop that loads, serialises and posts them"
    detail = f"{rate('export')}; {spread('bare', 'export')}"
    yield Row("Sample site: rate of an export", bare, ratio("bare", "export"), 0.5, True, detail)
    slow = "Rate to a receiver with 50 ms latency"
    yield Row(slow, "one with none", ratio("export", "slow"), 0.7, True, rate("slow"))
    four = ratio("four", "export", clock=1)
    detail = f"all anonymous; {spread('four', 'export', clock=1)}"
    yield Row("Processor time of four agents", "one agent", four, 1.5, False, detail)
    recheck = "Time of a recheck that alters no record"
    detail = "the agent's user joins a group; nothing is sent"
    yield Row(recheck, "the first export", ratio("recheck", "export"), 0.5, False, detail)
    edited = size // 5
    catch_up = ratio("export", "catch-up") * edited / size
    detail = f"{rate('catch-up', edited)}; {spread('export', 'catch-up', share=edited / size)}"
    yield Row("Rate of catching up on edits", "an export", catch_up, 0.6, True, detail)
    yield Row("Bytes stored for a record and agent, packed", "", stored / size, 200, False)


def _round(host, sink, size):
    """Each work's seconds on the clock and of this process, all from cold caches."""
    manager, times = host.manager, {}

    def timed(name, work, expected):
        forget_caches(host)
        before, wall, processor = sink.changes.value, time.perf_counter(), time.process_time()
        work()
        times[name] = time.perf_counter() - wall, time.process_time() - processor
        assert sink.changes.value - before == expected, name

    def export(name, agents=1, latency="", principal="anonymous"):
        for old in manager.agent_names():
            manager.remove_agent(old)
        names = [f"agent{n}" for n in range(agents)]
        for each in names:
            settings = {"url": f"{sink.url}{latency or 0}?{each}"}
            manager.add_agent(each, "webhook", principal=principal, settings=settings, empty=True)
        with ThreadPoolExecutor(agents) as pool:
            timed(name, lambda: list(pool.map(manager.run, names)), size * agents)

    timed("bare", lambda: _bare_loop(host, sink.url), size)
    export("slow", latency="0.05")
    export("four", agents=4)
    export("export", principal="user:u")
    stamp = str(time.time())
    host.edit(lambda editor: editor.set_members(stamp, ["u"]))
    timed("recheck", lambda: manager.run("agent0"), 0)
    events = range(size // (TALKS_AN_EVENT + 1))
    for talk in range(5):
        host.edit(lambda editor, t=talk: [editor.update(f"e{e}.{t}", title=stamp) for e in events])
    timed("catch-up", lambda: manager.run("agent0"), size // 5)
    return times


def _bare_loop(host, url):
    cursor = None
    with requests.Session() as session, host.snapshot() as snapshot:
        while True:
            keys, cursor = snapshot.walk(None, cursor, IAgentSettings["batch"].default)
            records = snapshot.load(keys, "anonymous").values()
            data = [
                {"action": "upsert", "key": record.key, "record": as_document(record)}
                for record in records
                if record.type != "category"
            ]
            session.post(url, orjson.dumps({"data": data})).raise_for_status()
            snapshot._connection.cacheGC()
            if cursor is None:
                return


def _bytes_for_one_agent(host, sink):
    def packed():
        host.db.pack(time.time())
        return (host.folder / "Data.fs").stat().st_size

    host.manager.disable()  # Removed agents have left their ledgers behind.
    host.manager.enable()
    without = packed()
    host.manager.add_agent("agent", "webhook", settings={"url": sink.url})
    host.manager.run("agent")
    return packed() - without
