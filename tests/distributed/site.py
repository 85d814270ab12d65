"""The sample site with some work of the tests' own, as `flask:tests.distributed.site:create`."""

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

from pushsync_plugin.agents import DataSyncAgent
from pushsync_plugin.agents.registry import register_agent_type
from pushsync_plugin.changes import DELIVERED
from pushsync_plugin.demo.app import create_app
from pushsync_plugin.demo.database import open_database
from pushsync_plugin.distributed import celery_workers, work
from pushsync_plugin.errors import UsageError
from tests.processing import processors

SPEC = "flask:tests.distributed.site:create"

_PAGE = Path(__file__).parents[2] / "docs/several-machines.md"
documented = {"__name__": "documented"}
exec(re.search(r"```python\n(.*?)```", _PAGE.read_text(), re.S)[1], documented)


def create(folder=None):
    folder = Path(folder or os.environ["SITE_FOLDER"])
    register_agent_type("stalling", StallingAgent)
    processors.register()
    return create_app(open_database(folder), folder)


def stall_once(mark):
    """The first process to come leaves its id in the file, and hangs."""
    try:
        with open(mark, "x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return
    time.sleep(600)


@work
def title_of(host, key, stall=None):
    if stall:
        stall_once(stall)
    with host.snapshot() as snapshot:
        if key not in snapshot.inspect([key], "everything"):
            raise UsageError(f'No record "{key}".')
        return snapshot.load([key], "everything")[key].title


@work
def titles_of(host, keys):
    return sorted(t for _, t in celery_workers(host).map(title_of, ({"key": k} for k in keys)))


@work
def die(host):
    os.kill(os.getpid(), signal.SIGKILL)


def unmarked(host):
    return "It ran."


class StallingAgent(DataSyncAgent):
    """Keeps each title in a file, and hangs once in the middle of a batch."""

    def push(self, changes):
        folder = self.context.data_dir / "received"
        folder.mkdir(parents=True, exist_ok=True)
        for change in changes:
            if change.is_withdrawal:
                (folder / change.key).unlink(missing_ok=True)
            else:
                (folder / change.key).write_text(change.record.title)
            if change.key == "t14":
                stall_once(self.context.data_dir / "stalled")
        return DELIVERED


def received(host):
    with suppress(FileNotFoundError):
        return {file.name: file.read_text() for file in (host.data_dir / "received").iterdir()}
