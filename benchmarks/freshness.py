"""A running sample site with default settings: how soon an edit arrives, and what idling costs."""

import os
import random
import socket
import struct
import time
from pathlib import Path
from statistics import median, quantiles

from benchmarks._running import running_site, wait_until
from benchmarks._sites import Sink, programme
from benchmarks.table import Row
from pushsync_plugin.search import search_state

IDLE_AGENTS = 20
IDLE_SPELLS = 3


def measure(scale):
    size, edits = max(1000, int(20_000 * scale)), max(30, int(300 * scale))
    with running_site(programme(size)) as site, Sink() as sink:
        host = site.host

        def edit(title):
            site.call("PUT", "/api/objects/e0.0", json={"type": "contribution", "title": title})

        host.manager.add_agent("hook", "webhook", settings={"url": sink.url}, from_now=True)
        wait_until(lambda: search_state(host).serving and host.search("").total >= size)
        site.let_jobs_finish()

        def until_received():
            return sink.wait_for_mark(lambda: edit(f"MARKED {time.time()}"))

        def until_found():
            word = f"w{time.time_ns()}"
            edit(word)
            committed = time.monotonic()
            wait_until(lambda: _is_in_index(host, word))
            return time.monotonic() - committed

        yield _delay("From an edit to a receiver", until_received, edits)
        yield _delay("From an edit to being found", until_found, edits)
        for number in range(IDLE_AGENTS - len(host.manager.agent_names())):
            host.manager.add_agent(f"idle{number}", "sqlite", from_now=True)
        site.let_jobs_finish()
        yield from _idle(host, [site.pid, _server_pid(host)], max(5, 60 * scale))


def _is_in_index(host, word):
    results = host.search(f'"{word}"')  # A phrase is not widened to the word of the last edit.
    assert results.fallback is None, results.fallback
    return results.total


def _delay(work, one_edit, edits):
    chance, delays = random.Random(1), []
    one_edit()
    for _ in range(edits):
        time.sleep(chance.uniform(0.05, 0.6))
        delays.append(one_edit())
    worst = quantiles(delays, n=100, method="inclusive")[98]
    detail = f"{edits} edits: median {median(delays) * 1000:.0f} ms, most {max(delays):.2f} s"
    return Row(f"{work}, 99th percentile", "one second", worst, 1, False, detail)


def _idle(host, pids, seconds):
    data, shares = host.folder / "Data.fs", []
    size = data.stat().st_size
    for _ in range(IDLE_SPELLS):
        before = sum(map(_processor_seconds, pids))
        time.sleep(seconds)
        shares.append((sum(map(_processor_seconds, pids)) - before) / seconds)
    site = f"an idle site with {IDLE_AGENTS} agents"
    spread = f"{min(shares):.1%} to {max(shares):.1%}, with its database server"
    yield Row(f"Processor time of {site}", "one core", median(shares), None, False, spread)
    written = (data.stat().st_size - size) * 60 / (seconds * IDLE_SPELLS)
    yield Row(f"Bytes that {site} writes to its database in a minute", "", written, None, False)


def _server_pid(host):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(host.db.storage.__name__)
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)
    return struct.unpack("i", peer)[0]


def _processor_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
