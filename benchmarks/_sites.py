"""Generated sample sites of realistic text and shape, and a receiver that only counts."""

import multiprocessing
import random
import time
from contextlib import closing, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ZODB import DB
from ZODB.FileStorage import FileStorage

from pushsync_plugin.demo.app import create_app
from pushsync_plugin.demo.host import open_host
from pushsync_plugin.demo.programmes import read_programme
from pushsync_plugin.demo.programmes.plain_text import plain_text

TALKS_AN_EVENT = 24
EVENTS_A_CATEGORY = 100
REAL_TALKS = Path(__file__).parents[2] / "shared/data/fosdem-2024.xml"


@cache
def _prose():
    """The words of real talks if they are at hand, or else ones with a language's frequencies."""
    if REAL_TALKS.exists():
        talks = read_programme(REAL_TALKS).schedule.talks
        return [word for talk in talks for word in plain_text(talk.abstract).split()]
    chance = random.Random(1)
    words = [chance.randbytes(chance.randint(1, 5)).hex() for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return chance.choices(words, cum_weights=weights, k=500_000)


def programme(records):
    """Entries for about this many records, all beneath the category "all"."""
    chance, prose = random.Random(1), _prose()

    def text(length):
        start = chance.randrange(len(prose) - length)
        return " ".join(prose[start : start + length])

    yield {"key": "all", "type": "category", "title": text(2)}
    for number in range(max(1, records // (TALKS_AN_EVENT + 1))):
        category, event = f"c{number // EVENTS_A_CATEGORY}", f"e{number}"
        if number % EVENTS_A_CATEGORY == 0:
            yield {"key": category, "type": "category", "parent": "all", "title": text(2)}
        yield {"key": event, "type": "event", "parent": category, "title": text(4)}
        for talk in range(TALKS_AN_EVENT):
            yield {
                "key": f"{event}.{talk}",
                "type": "contribution",
                "parent": event,
                "title": text(7),
                "description": text(chance.randint(40, 200)),
                "speakers": [text(2)],
                "location": text(1),
                "keywords": [text(2)],
                "start": "2024-02-03T09:30:00+01:00",
                "end": "2024-02-03T10:00:00+01:00",
            }


def fill(folder, entries):
    storage = FileStorage(f"{folder}/Data.fs", blob_dir=f"{folder}/blobs")
    with closing(DB(storage)) as db:
        host = create_app(db, Path(folder)).extensions["pushsync"]
        host.edit(lambda editor: editor.set_members("staff", ["u"]))
        while some := list(islice(entries, 10_000)):
            host.edit(lambda editor, some=some: editor.put_all(some))


@contextmanager
def sample_site(records):
    """The host of a generated site behind ZEO, as users run it, with the plugin enabled."""
    with TemporaryDirectory() as folder:
        fill(folder, programme(records))
        with closing(open_host(folder)) as host:
            host.manager.enable()
            yield host


def forget_caches(host):
    host.db.cacheMinimize()
    host.db.storage._cache.clear()


class _Counting(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with self.server.changes.get_lock():
            self.server.changes.value += body.count(b'{"action":')
        if b'"action":"delete"' in body or b"MARKED" in body:
            self.server.marked_at.value = time.time()
        time.sleep(float(self.path.partition("?")[0].strip("/") or 0))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def _serve(pipe, changes, marked_at):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Counting)
    server.changes, server.marked_at = changes, marked_at
    pipe.send(server.server_port)
    server.serve_forever()


class Sink:
    """A webhook receiver in its own process. The URL's path is its latency in seconds."""

    def __enter__(self):
        spawn = multiprocessing.get_context("spawn")
        self.changes, self.marked_at = spawn.Value("q"), spawn.Value("d")
        ours, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(theirs, self.changes, self.marked_at))
        self._process.start()
        self.url = f"http://127.0.0.1:{ours.recv()}/"
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.join()

    def wait_for_mark(self, edit):
        """Seconds from the edit's commit until a withdrawal or the word MARKED arrives."""
        self.marked_at.value = 0
        edit()
        committed = time.time()
        while not self.marked_at.value:
            assert time.time() < committed + 120, "The edit never arrived."
            time.sleep(0.002)
        return max(0.0, self.marked_at.value - committed)
