"""What a command, a page or the job itself can ask for. Each only changes what is to be done."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

from pushsync_plugin.cycle.sending.receipts import acknowledge
from pushsync_plugin.storage.agenda import (
    ADMIT,
    CAUSED,
    DOUBT,
    ECHO,
    EDIT,
    EXPORT,
    FAILED,
    FORCE,
    HOST,
    LEDGER,
    LOAD,
    MISSING,
    RESEND,
    RETRY,
    WHOLE_SITE,
    WITHDRAWAL,
    Route,
)
from pushsync_plugin.storage.agent import REMOVE_STRAYS, REPAIR, REPORT, RunningState
from pushsync_plugin.storage.ledger import IN_DOUBT, UNKNOWN, UNSEEN, Entry

ADOPTION = Route(WITHDRAWAL, HOST, WHOLE_SITE, CAUSED | DOUBT)
"""Withdraws each key that may not be there, and puts all others in doubt."""
REFILL = Route(EXPORT, HOST, WHOLE_SITE, LOAD | RETRY | FORCE)


def recheck(state: RunningState, now: float, reasons: int = LOAD, urgency: int = EDIT) -> None:
    """Check the rights of all that the receiver holds, and then compare the whole site."""
    state.agenda.add_walk(Route(WITHDRAWAL, LEDGER, WHOLE_SITE, reasons & CAUSED), now)
    state.agenda.add_walk(Route(urgency, HOST, WHOLE_SITE, reasons), now)
    if state.failures.size:
        state.agenda.add_walk(Route(urgency, FAILED, WHOLE_SITE, reasons), now)


def reconfigured(state: RunningState, now: float, resend: bool) -> None:
    if resend:
        state.ledger.doubted_up_to = state.progress.version
    recheck(state, now, LOAD | RETRY, EXPORT)


def new_receiver(state: RunningState, now: float) -> None:
    state.forget_receiver()
    state.progress.receiver = state.progress.rebuild = None
    state.progress.delivered_version = 0
    recheck(state, now, LOAD | RETRY, EXPORT)


def adopt(state: RunningState, now: float) -> None:
    """Take nothing for granted: the receiver may hold any key, in any version."""
    state.ledger.doubted_up_to = state.progress.version
    state.agenda.add_walk(ADOPTION, now)
    recheck(state, now, LOAD | CAUSED | RETRY, EXPORT)
    remove_strays(state, now)


def export(
    state: RunningState, now: float, root: str, force: bool, window: tuple[Any, ...]
) -> None:
    route = Route(EXPORT, HOST, root, LOAD | RETRY | ADMIT | (FORCE if force else 0), window)
    if state.agenda.walk(route) is None:  # Asking again resumes it.
        state.agenda.add_walk(route, now)


def sweep(state: RunningState, now: float) -> None:
    state.progress.swept_at = now
    for route in (Route(EXPORT, LEDGER, WHOLE_SITE, 0), Route(EXPORT, HOST, WHOLE_SITE, LOAD)):
        if state.agenda.walk(route) is None:
            state.agenda.add_walk(route, now)


def release_missing(state: RunningState, now: float) -> None:
    state.agenda.add_walk(Route(WITHDRAWAL, MISSING, WHOLE_SITE, CAUSED), now)


def retry_all(state: RunningState, now: float) -> None:
    state.agenda.add_walk(Route(EDIT, FAILED, WHOLE_SITE, LOAD | CAUSED | RETRY), now)


def resend(state: RunningState, now: float, keys: Iterable[str], reasons: int) -> None:
    for key in keys:
        state.agenda.add(key, EDIT, now, reasons)


def doubt(state: RunningState, now: float, keys: list[str], echo_after: float) -> None:
    """A job that had lost its lease may have sent these, after its successor did."""
    for key in keys:
        state.agenda.add(key, WITHDRAWAL, now, RESEND)
        state.agenda.set_timer(ECHO, key, now + echo_after)


def hold(state: RunningState, now: float, copies: Iterable[tuple[str, str | None]]) -> None:
    """The receiver has these keys, under these ids of its own, in some version."""
    for key, remote_id in copies:
        entry = state.ledger.get(key) or Entry("", IN_DOUBT, UNKNOWN, UNSEEN, 0)
        remote_id = entry.remote_id or remote_id
        doubted = entry._replace(state=IN_DOUBT, remote_id=remote_id, silent_removal=False)
        state.ledger.write({key: doubted})
        # Until it is looked at, the ledger may not know beneath what it lies.
        state.agenda.add(key, WITHDRAWAL, now, LOAD | CAUSED | RETRY | ADMIT)


def receipt(state: RunningState, now: float, ticket: str, answers: Any) -> None:
    acknowledge(state, ticket, answers, now)


def audit(state: RunningState, now: float, repair: bool) -> None:
    repair = repair or state.progress.audit_wanted in (REPAIR, REMOVE_STRAYS)
    state.progress.audit_wanted = REPAIR if repair else REPORT


def remove_strays(state: RunningState, now: float) -> None:
    """Where the receiver can be listed, withdraw what it holds that nobody remembers."""
    asked = state.progress.audit_wanted in (REPORT, REPAIR)
    state.progress.audit_wanted = REPAIR if asked else REMOVE_STRAYS


def rebuild(state: RunningState, now: float) -> None:
    if state.progress.rebuild is None:  # Asking again resumes it.
        state.progress.rebuild = secrets.token_hex(6)
        state.progress.rebuild_receiver = None


_VERBS: list[Callable[..., None]] = [
    *(recheck, reconfigured, new_receiver, adopt, export, sweep, release_missing),
    *(retry_all, resend, doubt, hold, receipt, audit, rebuild),
]
VERBS = {verb.__name__: verb for verb in _VERBS}


class Recheck:
    def post(self, store: Any, agent: Any, now: float) -> None:
        store.request(agent, now, "recheck")


class LookAgain:
    def __init__(self, keys: list[str], force: bool = False) -> None:
        self.keys, self.force = keys, force

    def post(self, store: Any, agent: Any, now: float) -> None:
        store.request(agent, now, "resend", self.keys, LOAD | CAUSED | (FORCE if self.force else 0))
