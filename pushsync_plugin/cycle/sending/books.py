"""The writes that several steps of a cycle share: ledger entries and failed records."""

import sys
from collections.abc import Iterable, Mapping

from pushsync_plugin.storage.agenda import (
    CAUSED,
    LEDGER,
    REFUSAL,
    REFUSED_WITHDRAWAL,
    WITHDRAWAL,
    Route,
)
from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.ledger import Entry

_FIRST_RETRY = {REFUSAL: 3600.0, REFUSED_WITHDRAWAL: 15.0}
_LONGEST_RETRY = {REFUSAL: 86400.0, REFUSED_WITHDRAWAL: 900.0}


def parent_of(ancestors: tuple[str, ...]) -> str:
    # One object for all siblings, which a pickle then holds once.
    return sys.intern(ancestors[-1]) if ancestors else ""


def write_entries(
    state: RunningState,
    entries: Mapping[str, Entry | None],
    lineages: Iterable[tuple[str, ...]],
    now: float,
    being_walked: Iterable[str] = (),
) -> None:
    """Write entries, whose parents are the ends of these lineages."""
    moved = state.ledger.write(entries, set(lineages))
    # What hung beneath a container in its old place may not have come along.
    for key in set(moved).difference(being_walked):
        if state.ledger.has_children(key):
            state.agenda.add_walk(Route(WITHDRAWAL, LEDGER, key, CAUSED), now)


def list_failure(
    state: RunningState,
    key: str,
    reason: str,
    now: float,
    record_type: str,
    fingerprint: int,
    withdrawal: bool = False,
) -> None:
    earlier = state.failure(key)
    attempts = earlier.attempts + 1 if earlier else 1
    state.failures.put(key, (reason, now, attempts, record_type, fingerprint, withdrawal))
    kind = REFUSED_WITHDRAWAL if withdrawal else REFUSAL
    pause = min(_FIRST_RETRY[kind] * 2 ** min(attempts - 1, 10), _LONGEST_RETRY[kind])
    state.agenda.set_timer(kind, key, now + pause)


def clear_failure(state: RunningState, key: str) -> None:
    if state.failures.size and key in state.failures:
        state.failures.discard(key)
        state.agenda.cancel_timer(REFUSAL, key)
        state.agenda.cancel_timer(REFUSED_WITHDRAWAL, key)
