"""Whether an agent's receiver is complete and current enough to be searched."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pushsync_plugin.cycle.agents import common_settings, is_held_back, type_of
from pushsync_plugin.cycle.intake.hints import ABOUT_RIGHTS
from pushsync_plugin.cycle.intake.requests import stored_request
from pushsync_plugin.cycle.receiver.version_note import read_note
from pushsync_plugin.host import Host
from pushsync_plugin.signals import membership_changed
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.log import REQUEST
from pushsync_plugin.storage.opening import open_store
from pushsync_plugin.storage.store import Store
from pushsync_plugin.storage.work import Timer, Urgency

Changes = Iterable[tuple[float, Any]]

_HINTS_READ = 200
_SIGNALS = ABOUT_RIGHTS | {membership_changed.name}
_A_MOMENT = 1e-6


class Freshness(NamedTuple):
    filled: bool
    """False until the first export is complete, and while a lost index is refilled."""
    rights_wait: float
    """Seconds for which the oldest change of rights has waited to reach the receiver, or 0."""
    may_hold_strays: bool
    """Nobody can vouch that the receiver holds only what the site has."""


def freshness(host: Host, store: Store, agent: StoredAgent) -> Freshness:
    now, state = host.now(), agent.state
    is_searchable = state.progress.finished_revision >= agent.configuration.searchable_from
    waits = (max(now - at, _A_MOMENT) for at in _waiting_since(host, store, agent) if at)
    strays = state.missing.size > 0 or _is_unwatched(host, agent) or _was_restored(host, agent)
    return Freshness(state.contact.is_filled and is_searchable, max(waits, default=0.0), strays)


def stalled_edits_wait(host: Host, store: Store, agent: StoredAgent) -> float:
    """For how long past its interval the agent has left an edit, which may have removed text."""
    state, now = agent.state, host.now()
    unread = (at for changes in _unread(store, agent) for at, _ in islice(_hints_in(changes), 1))
    since = min(filter(None, (*unread, state.agenda.oldest((Urgency.EDIT,)))), default=None)
    if since is None:
        return 0.0
    if not (is_held_back(host, agent) or state.backoff.error):
        since = max(since, state.lease.seen_at or 0)  # A job with much to do has not stalled.
    return now - since - common_settings(agent.configuration).every


def _hints_in(changes: Changes) -> Changes:
    return ((at, change) for at, change in changes if change[0] != REQUEST)


def _unread(store: Store, agent: StoredAgent) -> Iterator[Changes]:
    """What the agent has yet to take in: from each lane, and from the log."""
    for lane in store.lanes.in_use():
        yield ((at, change) for _, at, change in lane.unread())
    logged = store.log.after(agent.state.progress.pointer, _HINTS_READ)
    yield ((at / 1e6, change) for at, change in logged)


def _is_unwatched(host: Host, agent: StoredAgent) -> bool:
    """No job would notice a server that is restored now. The plugin's own index tells by itself."""
    if not is_held_back(host, agent):
        return False
    agent_type = type_of(agent.configuration)
    return not (agent_type and agent_type.can_discard())


def _was_restored(host: Host, agent: StoredAgent) -> bool:
    """Whether the receiver was sent more than the database remembers."""
    noted = read_note(host, agent.id).version
    if noted <= agent.state.progress.version:
        return False
    with open_store(host) as (_, later):  # The job may just have sent a batch.
        return noted > later.agents.get(agent.name, agent).state.progress.version


def _waiting_since(host: Host, store: Store, agent: StoredAgent) -> Iterator[float | None]:
    """For each place where a change of rights can wait, the time of the oldest."""
    state = agent.state
    yield host.outbox_waiting()[1]  # It does not say what its hints are about.
    yield from (_first_about_rights(agent, changes) for changes in _unread(store, agent))
    yield state.agenda.oldest((Urgency.STUCK, Urgency.WITHDRAWAL))
    if (batch := state.in_doubt) and batch.urgency <= Urgency.WITHDRAWAL:
        yield batch.since
    for _, expired_at in state.agenda.due(Timer.VISIBILITY, host.now(), 1):
        yield expired_at
    if state.agenda.due(Timer.REFUSED_WITHDRAWAL, limit=1):
        yield agent.created_at  # It may wait for good.


def _first_about_rights(agent: StoredAgent, changes: Changes) -> float | None:
    """Past those that are read, any might be."""
    for number, (at, change) in enumerate(islice(changes, _HINTS_READ), 1):
        is_own_request = change[:2] == (REQUEST, agent.id)
        may_withdraw = is_own_request and stored_request(*change[2:]).may_withdraw
        if change[0] in _SIGNALS or may_withdraw or number == _HINTS_READ:
            return at
    return None
