"""A sample site as `pushsync demo` serves it: in a process of its own, with search on."""

import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import requests

from benchmarks._sites import fill
from pushsync_plugin.demo.host import open_host
from tests.waiting import eventually

PUSHSYNC = [sys.executable, "-m", "pushsync_plugin"]
wait_until = partial(eventually, patience=600)


class RunningSite(NamedTuple):
    host: Any
    pid: int
    url: str
    session: requests.Session

    def call(self, method, path, **options):
        reply = self.session.request(method, f"{self.url}{path}", **options)
        reply.raise_for_status()
        return reply

    def let_jobs_finish(self):
        """Return after the first three seconds in which nothing is written."""
        data, size = self.host.folder / "Data.fs", None
        for _ in range(100):
            if size == (size := data.stat().st_size):
                return
            time.sleep(3)


@contextmanager
def running_site(entries):
    with TemporaryDirectory() as folder, requests.Session() as session:
        fill(folder, entries)
        command = [*PUSHSYNC, "demo", "--dir", folder, "--port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = re.search(r"http://\S+", process.stdout.readline())[0]
                session.headers["Authorization"] = f"Bearer {Path(folder, 'token').read_text()}"
                with closing(open_host(folder)) as host:
                    yield RunningSite(host, process.pid, url, session)
            finally:
                process.terminate()
