"""How long an agent waits after a failure, and how it feels its way back."""

import math
import random
from typing import Any

from pushsync_plugin.changes import Unavailable
from pushsync_plugin.storage.agenda import DEFERRED, STUCK, WITHDRAWAL
from pushsync_plugin.storage.agent import Progress, StoredAgent

LONGEST_PAUSE = 300.0
LONGEST_RETRY_AFTER = 3600.0
_STEP = 8
_SHARE_OF_TIMEOUT = 0.75
_SEARCHING_FAILURES = 6


def is_backing_off(agent: StoredAgent, now: float) -> bool:
    progress = agent.state.progress
    return (
        now < progress.retry_at
        and agent.state.agenda.urgency(WITHDRAWAL) >= progress.stalled_urgency
        and agent.configuration.nudged_at <= progress.attempted_at
    )


def note_failure(
    agent: StoredAgent, failure: Unavailable, batch_size: int, every: float, now: float
) -> None:
    progress = agent.state.progress
    if batch_size and not failure.retry_after:
        # The batch may be too big for the time-out, or hold a record that upsets the receiver.
        progress.narrowed_to = max(1, batch_size // _STEP)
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


def widen(progress: Progress, settings: Any, size: int, took: float) -> None:
    """After `size` changes took so long, allow more, but not so many that they would time out."""
    if now := progress.narrowed_to:
        in_time = math.ceil(size * _SHARE_OF_TIMEOUT * settings.timeout / max(took, 1e-6))
        wider = max(now, min(now * _STEP, in_time))
        progress.narrowed_to = wider if wider < settings.batch else None
