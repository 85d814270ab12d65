"""The jobs that Indico's Celery runs: one for each agent, their dispatcher, and the pack."""

from contextlib import suppress
from datetime import timedelta
from math import ceil

from celery.schedules import crontab
from indico.core.cache import make_scoped_cache
from indico.core.celery import celery
from indico.core.plugins import plugin_engine

from pushsync_plugin.distributed.jobs import take_turn
from pushsync_plugin.distributed.task import register
from pushsync_plugin.errors import UsageError
from pushsync_plugin.host import Host
from pushsync_plugin.scheduling.housekeeping import Schedule, keep_house

TICK = 5
_QUEUED = "queued"
_LONGEST_IN_QUEUE = 60

# Only to spare the queue. The agent's lease is what keeps two jobs apart.
_marks = make_scoped_cache("pushsync-jobs")


def _host() -> Host:
    return plugin_engine.get_plugin("pushsync").host


register(celery, _host)


# Indico's own lock would stay for a day after a worker was killed.
@celery.periodic_task(
    name="pushsync_dispatch",
    run_every=timedelta(seconds=TICK),
    locked=False,
    options={"expires": _LONGEST_IN_QUEUE},
)
def dispatch() -> None:
    for schedule in keep_house(_host()):
        if _marks.get(schedule.name) not in (_QUEUED, schedule.nudged_at):
            _enqueue(schedule)


@celery.task(name="pushsync_run")
def run(name: str, every: float, nudged_at: float) -> None:
    if every > TICK:
        _marks.set(name, nudged_at, ceil(every - TICK / 2))
    else:
        _marks.delete(name)
    # The agent may have been removed, or the plugin disabled, since this was queued.
    with suppress(UsageError):
        # Indico's mail waits for the same workers, so a long export goes to the back of the queue.
        if take_turn(_host(), name):
            _enqueue(Schedule(name, every, nudged_at))


@celery.periodic_task(name="pushsync_pack", run_every=crontab(hour="4", minute="20"), locked=False)
def pack(older_than_days: float = 1 / 24) -> None:
    if (host := _host()).provisioned():
        host.db.pack(days=older_than_days)


def _enqueue(schedule: Schedule) -> None:
    _marks.set(schedule.name, _QUEUED, _LONGEST_IN_QUEUE)
    run.delay(*schedule)
