"""Moves the log's new entries, and the timers that are due, onto the agenda."""

from collections.abc import Container
from dataclasses import dataclass

from pushsync_plugin.cycle.intake import requests
from pushsync_plugin.cycle.sending.receipts import expire
from pushsync_plugin.signals import (
    created,
    deleted,
    membership_changed,
    modified,
    moved,
    protection_changed,
)
from pushsync_plugin.storage.agenda import (
    ADMIT,
    CAUSED,
    CREATED,
    DOUBT,
    ECHO,
    EDIT,
    EDITED,
    EXPORT,
    FAILED,
    HOST,
    LEDGER,
    LOAD,
    OPENED,
    RECEIPT,
    REFUSAL,
    REFUSED_WITHDRAWAL,
    RESEND,
    RETRY,
    VISIBILITY,
    WHOLE_SITE,
    WITHDRAWAL,
    Route,
)
from pushsync_plugin.storage.agent import RunningState, StoredAgent
from pushsync_plugin.storage.log import REQUEST, Log

AGENDA_SLACK = 100_000
"""How far the agenda may outgrow the ledger before it collapses into one recheck."""

_AT_ONCE = 5_000
_ABOUT_RIGHTS = frozenset({moved.name, deleted.name, protection_changed.name})
_FIRST_SEEN = {created.name: CREATED, modified.name: EDITED}
# A new title above a record is no reason for it to join an agent that started from now.
_BENEATH = {modified.name: LOAD, protection_changed.name: OPENED | ADMIT}
_TIMERS = {
    VISIBILITY: (WITHDRAWAL, LOAD | CAUSED),
    REFUSED_WITHDRAWAL: (WITHDRAWAL, LOAD | CAUSED | RETRY),
    ECHO: (WITHDRAWAL, RESEND),
    REFUSAL: (EXPORT, LOAD | CAUSED | RETRY),
}


@dataclass
class News:
    unsettling: bool = False
    """Rights may have changed, so a batch that was loaded ahead must not go out."""
    membership: bool = False
    more: bool = False


def has_news(state: RunningState, log: Log, now: float, sweep_every: float) -> bool:
    return (
        state.progress.pointer < log.last
        or now >= state.progress.swept_at + sweep_every
        or any(state.agenda.due(kind, now, 1) for kind in (*_TIMERS, RECEIPT))
    )


def take_in(
    agent: StoredAgent, log: Log, now: float, sweep_every: float, only: Container[str] | None = None
) -> News:
    """With `only`, which is for looking and not for committing, other keys' hints are skipped."""
    state, news = agent.state, News()
    progress = state.progress
    if progress.pointer < log.floor:
        requests.recheck(state, now, LOAD | CAUSED)
        news.unsettling = True
    entries = log.after(progress.pointer, _AT_ONCE)
    adopting = bool(entries and state.agenda.walk(requests.ADOPTION))
    for at, change in entries:
        if change[0] == REQUEST:
            if change[1] == agent.id:
                requests.VERBS[change[2]](state, at / 1e6, *change[3])
                news.unsettling, adopting = True, bool(state.agenda.walk(requests.ADOPTION))
        elif change[0] == membership_changed.name:
            news.membership = True
        elif only is None or not change[1] or change[1] in only:
            _add_hint(state, at / 1e6, adopting, *change)
            news.unsettling |= change[0] in _ABOUT_RIGHTS
    if entries:
        progress.pointer = entries[-1][0]
        news.more = progress.pointer < log.last
        hints = sum(change[0] != REQUEST for _, change in entries)
        progress.hints_read = progress.hints_read + hints if news.more else log.hints
    if state.agenda.size > 2 * state.ledger.size + AGENDA_SLACK:
        since = state.agenda.oldest() or now
        state.agenda.clear_hints()
        requests.recheck(state, since, LOAD | CAUSED)
    for kind in _TIMERS:
        news.unsettling |= fire_timers(state, kind, now, now)
    for ticket, _ in state.agenda.due(RECEIPT, now, 10):
        expire(state, ticket, now)
    if now >= progress.swept_at + sweep_every:
        requests.sweep(state, now)
    return news


def fire_timers(state: RunningState, kind: str, until: float, now: float) -> bool:
    urgency, reasons = _TIMERS[kind]
    due = state.agenda.due(kind, until, _AT_ONCE)
    for key, at in due:
        state.agenda.cancel_timer(kind, key)
        appearing = kind == VISIBILITY and state.ledger.get(key) is None
        state.agenda.add(key, EDIT if appearing else urgency, min(at, now), reasons)
    return bool(due)


def _add_hint(
    state: RunningState, at: float, adopting: bool, signal: str, key: str | None, deep: bool
) -> None:
    if not key:
        requests.recheck(state, at, LOAD | CAUSED)
        return
    agenda, ledger = state.agenda, state.ledger
    about_rights = signal in _ABOUT_RIGHTS
    reasons = LOAD | CAUSED | ADMIT | _FIRST_SEEN.get(signal, 0)
    if about_rights and adopting:
        # The receiver may hold what the ledger has yet to learn of.
        agenda.add(key, WITHDRAWAL, at, reasons | DOUBT)
        agenda.add_walk(Route(WITHDRAWAL, HOST, key, CAUSED | DOUBT), at)
    else:
        agenda.add(key, WITHDRAWAL if about_rights and ledger.get(key) else EDIT, at, reasons)
    if about_rights and ledger.has_children(key):
        agenda.add_walk(Route(WITHDRAWAL, LEDGER, key, CAUSED), at)
    if signal == deleted.name:
        if state.failures.size:
            agenda.add_walk(Route(EDIT, FAILED, WHOLE_SITE, CAUSED), at)
    elif deep:
        agenda.add_walk(Route(EDIT, HOST, key, _BENEATH.get(signal, LOAD | ADMIT) | CAUSED), at)
