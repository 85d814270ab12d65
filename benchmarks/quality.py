"""`check` on the sample site: memory at ten times the size, and two Celery workers against one."""

import random
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.table import Row
from pushsync_plugin.demo.app import create_app
from pushsync_plugin.demo.database import open_database
from pushsync_plugin.distributed import celery_workers
from pushsync_plugin.quality.report import last_report
from pushsync_plugin.quality.survey import run_check
from tests.cluster import Cluster, Redis

RECORDS = 100_000
EVENT_SIZE = 100
# The peak in a child's rusage starts at its parent's, so the child reads its own.
_COMMAND_WITH_PEAK = """
import atexit, re, sys
from pushsync_plugin.cli import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak()))
main()
"""


def conference(number):
    """An event and its talks, with abstracts about as long as FOSDEM's."""
    dice = random.Random(number)
    words = ["".join(dice.choices(string.ascii_lowercase, k=3 + n % 7)) for n in range(500)]
    key, day = f"event-{number:05}", datetime(2020, 1, 1, 9, tzinfo=UTC) + timedelta(days=number)
    span = {"start": day, "end": day + timedelta(days=1)}
    yield {"key": key, "type": "event", "parent": "all", "title": key, **span}
    for talk in range(1, EVENT_SIZE):
        start = day + timedelta(minutes=30 * (talk // 5))
        yield {
            "key": f"{key}.{talk}",
            "type": "contribution",
            "parent": key,
            "title": " ".join(dice.choices(words, k=7)),
            "description": " ".join(dice.choices(words, k=130)) if dice.random() < 0.9 else "",
            "start": start,
            "end": start + timedelta(minutes=dice.choice((20, 25, 30, 30, 35))),
            "location": f"Room {talk % 5}",
            "speakers": [" ".join(dice.choices(words, k=2)) for _ in range(1 + talk % 2)],
            "keywords": [f"Track {dice.randrange(200)}"],
            "language": "en",
        }


@contextmanager
def generated_site(records):
    with tempfile.TemporaryDirectory() as folder:
        host = create_app(open_database(Path(folder)), Path(folder)).extensions["pushsync"]
        try:
            top = {"key": "all", "type": "category", "parent": None, "title": "All"}
            host.edit(lambda editor: editor.put_all([top]))
            for number in range(records // EVENT_SIZE):
                host.edit(lambda editor, number=number: editor.put_all(conference(number)))
            host.manager.enable()
            host.manager.add_agent("public", "sqlite", paused=True)
            yield host
        finally:
            host.close()


def peak_megabytes(host):
    command = ["--host", f"demo:{host.folder}", "check", "public", "--no-celery"]
    output = subprocess.check_output([sys.executable, "-c", _COMMAND_WITH_PEAK, *command])
    return int(output.split()[-1]) / 1024


def seconds_on_workers(host, count):
    """With new workers, so that neither side finds the site in a cache."""
    with Redis() as broker, Cluster(f"demo:{host.folder}", broker.login_url) as cluster:
        cluster.start_workers(count)
        began = time.perf_counter()
        run_check(host, "public", celery_workers(host).map)
        return time.perf_counter() - began


def measure(scale: float) -> Iterator[Row]:
    small = max(round(RECORDS * scale / 10 / EVENT_SIZE), 1) * EVENT_SIZE
    large = 10 * small
    with generated_site(small) as host:
        run_check(host, "public")  # The checks that are measured have a report to compare with.
        small_peak = peak_megabytes(host)
    with generated_site(large) as host:
        run_check(host, "public")
        large_peak = peak_megabytes(host)
        yield Row(
            f"Peak memory of `check`, {large:,} records",
            f"{small:,} records",
            large_peak / small_peak,
            1.25,
            at_least=False,
            detail=f"{large_peak:.0f} MB and {small_peak:.0f} MB",
        )
        one, two = (seconds_on_workers(host, count) for count in (1, 2))
        assert last_report(host, "public").records == large
    yield Row(
        f"Speed of `check` on two Celery workers, {large:,} records",
        "one worker",
        one / two,
        1.6,
        detail=f"{two:.1f} s and {one:.1f} s, with ZEO and Redis on the same machine",
    )
