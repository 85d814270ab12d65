"""How long an agent waits after a failure, and how it feels its way back."""

import random

from pushsync_plugin.changes import Unavailable
from pushsync_plugin.storage.agenda import DEFERRED, STUCK, WITHDRAWAL
from pushsync_plugin.storage.agent import Progress, StoredAgent

LONGEST_PAUSE = 300.0
LONGEST_RETRY_AFTER = 3600.0
_STEP = 8
_CREEP = 1.1
_LARGE = 16
_SEARCHING_FAILURES = 6


def is_backing_off(agent: StoredAgent, now: float) -> bool:
    progress = agent.state.progress
    return (
        now < progress.retry_at
        and agent.state.agenda.urgency(WITHDRAWAL) >= progress.stalled_urgency
        and agent.configuration.nudged_at <= progress.attempted_at
    )


def note_failure(agent: StoredAgent, failure: Unavailable, every: float, now: float) -> None:
    progress = agent.state.progress
    pause = min(max(every, 0.5) * 2 ** min(progress.streak, 12), LONGEST_PAUSE)
    asked_for = min(failure.retry_after or 0, LONGEST_RETRY_AFTER)
    progress.retry_at = now + (asked_for or pause * random.uniform(0.8, 1))
    progress.stalled_urgency = WITHDRAWAL if asked_for else agent.state.agenda.urgency(WITHDRAWAL)
    progress.streak += 1
    progress.error = failure.reason
    progress.failing_since = progress.failing_since or now


def is_worth_going_on(failure: Unavailable, urgency: int, streak: int, works: bool) -> bool:
    """Whether a cycle should try what else there is. `works` if it saw the receiver recover."""
    if failure.retry_after or urgency == DEFERRED:
        return False
    return urgency == STUCK or (works and not failure.unanswered and streak < _SEARCHING_FAILURES)


def note_success(progress: Progress) -> None:
    if progress.error:
        progress.error, progress.failing_since, progress.streak, progress.retry_at = (
            "",
            None,
            0,
            0.0,
        )


def room(progress: Progress, at_most: float) -> int:
    return int(min(progress.narrowed_to or at_most, at_most))


def narrow(progress: Progress, failure: Unavailable, size: int) -> None:
    """The batch may be too big for a time-out, or hold a record that upsets the receiver."""
    if failure.retry_after:
        return
    # A few edits that get no answer, or a second failure in a row, point to an outage instead.
    was_large = size >= min(_LARGE, int(progress.narrowed_to or _LARGE))
    if failure.unanswered and was_large and not progress.streak:
        progress.safe_size = max(1, size // 2)
    progress.narrowed_to = max(1, size // _STEP)


def widen(progress: Progress, size: int, full_size: int) -> None:
    """Quickly up to the safe size, and then slowly, since each time-out costs a second send."""
    if not (now := progress.narrowed_to):
        return
    wider = min(now * _STEP, progress.safe_size or full_size)
    if wider <= now:
        wider = now * _CREEP if size >= int(now) else now
    if wider >= full_size:
        progress.narrowed_to = progress.safe_size = None
    else:
        progress.narrowed_to = wider
