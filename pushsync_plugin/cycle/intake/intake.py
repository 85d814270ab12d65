"""The step "taking in": all that was committed reaches the agenda."""

import math

from pushsync_plugin.cycle.intake.hints import News, has_news, take_in
from pushsync_plugin.cycle.intake.sequencer import sequence
from pushsync_plugin.cycle.intake.timers import fire_timers
from pushsync_plugin.cycle.job import Job
from pushsync_plugin.cycle.looking.standing import current_standing, follow_standing
from pushsync_plugin.cycle.sending.settle import recover
from pushsync_plugin.storage.work import Timer, Urgency

_OVERTAKEN_AT_MOST = 4


class Intake:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._last_urgency = Urgency.NOTHING
        self._overtaken = 0

    def begin(self, manual: bool) -> None:
        """The cycle's first transaction, in which it takes the lease."""
        job, now = self._job, self._job.host.now()
        recover(job.state, now, job.settling_time)
        if manual:
            fire_timers(job.state, Timer.REFUSED_WITHDRAWAL, math.inf, now)
        take_in(job.stored, job.store.log, now, job.settings.sweep)

    def take_in(self) -> bool:
        """Read the lanes and the log to their ends. True if rights may have changed."""
        job, rights_may_differ = self._job, False

        def step() -> News:
            return take_in(job.stored, job.store.log, job.host.now(), job.settings.sweep)

        sequence(job.host, job.session, job.store)
        while has_news(job.state, job.store.log, job.host.now(), job.settings.sweep):
            news = job.commit(step)
            rights_may_differ |= news.rights_may_differ
            if news.membership:
                rights_may_differ |= self.compare_standing()
            if not news.more:
                break
        return rights_may_differ

    def take_in_between_batches(self) -> bool:
        """A stream of urgent hints must not starve all else, so now and then they wait a batch."""
        lesser_work_is_next = self._job.urgency > self._last_urgency
        if lesser_work_is_next and self._overtaken >= _OVERTAKEN_AT_MOST:
            return False
        self._overtaken = self._overtaken + 1 if lesser_work_is_next else 0
        return self.take_in()

    def note_work(self, urgency: Urgency = Urgency.NOTHING) -> None:
        """What was just done: a batch of this urgency, or else upkeep."""
        self._last_urgency = urgency

    def compare_standing(self) -> bool:
        """True if the principal's groups have changed, and everything is to be rechecked."""
        job = self._job
        standing = current_standing(job.host, job.stored.configuration.principal)
        if standing == job.state.progress.standing:
            return False
        return job.commit(lambda: follow_standing(job.state, standing, job.host.now()))
