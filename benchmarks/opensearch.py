"""An export from the sample site to a real OpenSearch, against posting the same bodies bare."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import accumulate
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from ZODB import DB
from ZODB.FileStorage import FileStorage

from benchmarks.table import Row
from pushsync_plugin.agents.opensearch import OpenSearchAgent
from pushsync_plugin.demo.app import create_app
from tests.receivers.opensearch import OpenSearch

ROUNDS = 3
WARM_UP = 4


def measure(scale: float) -> Iterator[Row]:
    with (
        TemporaryDirectory() as folder,
        closing(DB(FileStorage(f"{folder}/Data.fs"))) as db,
        OpenSearch(heap="1g", quick_start=False) as server,
    ):
        site = create_app(db, folder).extensions["pushsync"]
        events = max(20, int(1000 * scale))
        site.edit(lambda editor: editor.put_all(_programme(events)))
        size, manager = events * 25, site.manager
        manager.enable()

        def timed(work):
            manager.add_agent("a", "opensearch", settings={"url": server.url, "index": "bench"})
            with manager.open_agent("a") as agent:
                agent.probe()
            db.cacheMinimize()
            started = time.perf_counter()
            work()
            seconds = time.perf_counter() - started
            server.call("POST", "bench/_refresh")
            assert server.call("GET", "bench/_count")["count"] == size
            server.drop("bench")
            manager.remove_agent("a")
            return seconds

        def export():
            manager.run("a")

        def post(requests):
            with closing(HTTPConnection(server.address)) as connection:
                for _, _, path, body, headers in requests:
                    connection.request("POST", f"/{path}", body, headers)
                    connection.getresponse().read()

        def bare():
            post(bulks)

        def bare_in_pairs():
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(post, (bulks[::2], bulks[1::2])))

        real = OpenSearchAgent.request
        with patch.object(OpenSearchAgent, "request", autospec=True, side_effect=real) as spy:
            timed(export)
        bulks = [call.args for call in spy.call_args_list if "/_bulk" in call.args[2]]
        # The server keeps getting faster while its code is being compiled.
        for _ in range(WARM_UP):
            timed(bare)
        rounds = [(timed(export), timed(bare), timed(bare_in_pairs)) for _ in range(ROUNDS)]
        manager.disable()

    detail = f"{size:,} records, {size / median(each[0] for each in rounds):,.0f} a second"
    for column, how, target in (
        (1, "one by one", 0.7),
        (2, "two at once, as the agent does", None),
    ):
        ratio = median(each[column] / each[0] for each in rounds)
        against = f"posting the same bulk bodies {how}"
        yield Row("opensearch: rate of an export", against, ratio, target, detail=detail)


def _programme(events):
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(length):
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    yield {"key": "all", "type": "category", "title": text(2)}
    for event in (f"e{number}" for number in range(events)):
        yield {"key": event, "type": "event", "parent": "all", "title": text(4)}
        for talk in range(24):
            yield {
                "key": f"{event}.{talk}",
                "type": "contribution",
                "parent": event,
                "title": text(7),
                "description": text(120),
                "speakers": [text(2)],
                "location": text(1),
                "keywords": [text(2)],
                "start": "2024-02-03T09:30:00+01:00",
                "end": "2024-02-03T10:00:00+01:00",
            }
