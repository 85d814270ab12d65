"""One scheduled job for each agent, for hosts that have no scheduler of their own."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from pushsync_plugin.cycle.task import DataSyncTask
from pushsync_plugin.errors import PushSyncError, UsageError, describe
from pushsync_plugin.host import Host
from pushsync_plugin.scheduling.housekeeping import Schedule, keep_house
from pushsync_plugin.storage.store import MOST_AGENTS

_HOUSEKEEPING_EVERY = 0.5

log = logging.getLogger("pushsync")


class Scheduler:
    """Follows the agents as they are added, edited and removed, and waits while disabled.

    `dispatch` takes an agent's name and does its cycle. By default that happens here, in a
    thread for each agent.
    """

    def __init__(self, host: Host, dispatch: Callable[[str], object] | None = None) -> None:
        self._host = host
        self._stop = threading.Event()
        self._dispatch = dispatch or (lambda name: DataSyncTask(host, name, stop=self._stop).run())
        self._schedules: dict[str, Schedule] = {}
        self._errors: dict[str, str] = {}
        # APScheduler would log each tick, and each one that a long cycle makes it skip.
        quiet = logging.getLogger("pushsync.apscheduler")
        quiet.setLevel(logging.ERROR)
        self._following = threading.Lock()
        self._executor = ThreadPoolExecutor(MOST_AGENTS + 1)
        self._jobs = BackgroundScheduler(
            executors={"pushsync": self._executor},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            logger=quiet,
            timezone=UTC,
        )
        logging.getLogger("apscheduler.executors.pushsync").setLevel(logging.ERROR)

    def start(self) -> None:
        self._jobs.start()
        self._schedule("(housekeeping)", lambda _: self._follow_agents(), _HOUSEKEEPING_EVERY)

    def stop(self) -> None:
        """Return once every job has settled what it had in flight."""
        self._stop.set()
        with self._following:
            self._jobs.shutdown(wait=False)
        self._executor.shutdown(wait=True)

    def _follow_agents(self) -> None:
        schedules = {schedule.name: schedule for schedule in keep_house(self._host)}
        with self._following:
            if self._stop.is_set():
                return
            for name in self._schedules.keys() - schedules.keys():
                self._jobs.remove_job(name)
            for name, schedule in schedules.items():
                if self._schedules.get(name) != schedule:
                    self._schedule(name, self._dispatch, schedule.every)
            self._schedules = schedules

    def _schedule(self, name: str, job: Callable[[str], object], every: float) -> None:
        self._jobs.add_job(
            self._guarded,
            "interval",
            args=(name, job),
            seconds=every,
            id=name,
            executor="pushsync",
            next_run_time=datetime.now(UTC),
            replace_existing=True,
        )

    def _guarded(self, name: str, job: Callable[[str], object]) -> None:
        try:
            job(name)
        except Exception as error:
            # The database is away, or the agent was just removed. Say it once, and go on.
            message = describe(error)
            if self._errors.get(name) != message and not self._stop.is_set():
                gone = isinstance(error, UsageError) and name in self._schedules
                log.log(logging.DEBUG if gone else logging.ERROR, "%s: %s", name, message)
                log.debug("%s failed", name, exc_info=not isinstance(error, PushSyncError))
            self._errors[name] = message
        else:
            self._errors.pop(name, None)
