"""The sqlite agent: its rate against bare FTS5, and its cost as the index grows."""

import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.table import Row
from pushsync_plugin.agents import AgentContext
from pushsync_plugin.agents.sqlite import SqliteAgent
from pushsync_plugin.changes import Change
from pushsync_plugin.records import Record
from pushsync_plugin.settings import resolve_settings

BATCH = 500


def measure(scale: float) -> Iterator[Row]:
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    numbers = count(1)

    def text(length):
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    with TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/bare")) as bare:
        settings = resolve_settings(SqliteAgent.schema, {})
        agent = SqliteAgent(settings, AgentContext("index", Path(folder)))
        bare.execute("CREATE VIRTUAL TABLE records USING fts5 (key UNINDEXED, title, description)")

        def push(records, withdraw=False):
            version = next(numbers)
            changes = [
                Change(r.key, version) if withdraw else Change(r.key, version, r, agent.render(r))
                for r in records
            ]
            return _timed(agent.push, changes)

        def insert(records):
            with bare:
                rows = [(each.key, each.title, each.description) for each in records]
                bare.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)

        ours, theirs, edits, withdrawals = [], [], [], []
        batches = max(10, int(200 * scale))
        for batch in range(1, batches + 1):
            records = [Record(f"k{next(numbers)}", "talk", text(6), text(80)) for _ in range(BATCH)]
            ours.append(push(records))
            theirs.append(_timed(insert, records))
            if batch in (batches // 10, batches):
                edits.append(median(push([each]) for each in records[:21]))
                withdrawals.append(median(push([each], withdraw=True) for each in records[:5]))

    tenth, size = batches // 10, f"{batches * BATCH:,} records"
    yield Row(
        "sqlite: rate of filling", "bare FTS5 inserts", sum(theirs) / sum(ours), 0.4, detail=size
    )
    for work, (small, large) in {
        "a batch": (sum(ours[:tenth]), sum(ours[-tenth:])),
        "an edit": edits,
        "a withdrawal": withdrawals,
    }.items():
        yield Row(f"sqlite: cost of {work}", "a tenth of the index", large / small, 2, False, size)


def _timed(work, argument):
    started = time.perf_counter()
    work(argument)
    return time.perf_counter() - started
