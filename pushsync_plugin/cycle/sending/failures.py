"""Lists a record as failed, with a timer for its next try."""

from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.failures import FailedRecord
from pushsync_plugin.storage.work import Timer

_FIRST_RETRY = {Timer.REFUSAL: 3600.0, Timer.REFUSED_WITHDRAWAL: 15.0}
_LONGEST_RETRY = {Timer.REFUSAL: 86400.0, Timer.REFUSED_WITHDRAWAL: 900.0}


def list_failure(
    state: RunningState,
    key: str,
    reason: str,
    now: float,
    record_type: str,
    fingerprint: int,
    withdrawal: bool = False,
) -> None:
    failure = FailedRecord(key, reason, now, 1, record_type, fingerprint, withdrawal)
    if earlier := state.failures.get(key):
        is_the_same = (earlier.fingerprint, earlier.withdrawal) == (fingerprint, withdrawal)
        failure = failure._replace(
            attempts=earlier.attempts + 1, dismissed=earlier.dismissed and is_the_same
        )
    state.failures.put(failure)
    kind = Timer.REFUSED_WITHDRAWAL if withdrawal else Timer.REFUSAL
    pause = min(_FIRST_RETRY[kind] * 2 ** min(failure.attempts - 1, 10), _LONGEST_RETRY[kind])
    state.agenda.set_timer(kind, key, now + pause)


def clear_failure(state: RunningState, key: str) -> None:
    if key in state.failures:
        state.failures.discard(key)
        state.agenda.cancel_timer(Timer.REFUSAL, key)
        state.agenda.cancel_timer(Timer.REFUSED_WITHDRAWAL, key)
