"""How much work waits for an agent, wherever it waits, and since when."""

from collections import defaultdict
from typing import NamedTuple

from pushsync_plugin.cycle.agents import type_of
from pushsync_plugin.cycle.receiver.version_note import read_note
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.store import Store
from pushsync_plugin.storage.work import Timer

_EXPIRIES_COUNTED = 1_000


class Backlog(NamedTuple):
    size: int
    oldest: float | None


class Backlogs:
    """Reads the outbox and the lanes once, for all agents."""

    def __init__(self, host: Host, store: Store) -> None:
        self._host, self._log = host, store.log
        self._shared = [Backlog(*host.outbox_waiting())]
        for lane in store.lanes.in_use():
            if lane is not store.lanes.requests and lane.waiting:
                self._shared.append(Backlog(lane.waiting, next(lane.unread())[1]))
        self._requests: dict[str, list[Backlog]] = defaultdict(list)
        for _, at, request in store.lanes.requests.unread():
            self._requests[request[1]].append(Backlog(1, at))

    def of(self, agent: StoredAgent) -> Backlog:
        parts = [*self._shared, *self._requests[agent.id], *self._own(agent)]
        # A job that is at work, or died there, may have more to find.
        size = max(sum(part.size for part in parts), int(bool(agent.state.lease.token)))
        return Backlog(size, min((p.oldest for p in parts if p.size and p.oldest), default=None))

    def _own(self, agent: StoredAgent) -> list[Backlog]:
        state, log, pointer = agent.state, self._log, agent.state.progress.pointer
        has_request = log.requested.get(agent.id, 0) > pointer
        unread = log.hints - state.progress.hints_read + has_request
        expiries = state.agenda.due(Timer.VISIBILITY, self._host.now(), _EXPIRIES_COUNTED)
        upkeep = bool(state.rebuild.token) + state.audits.is_wanted
        upkeep += must_ask_receiver(self._host, agent)
        parts = [
            Backlog(unread, log.after(pointer, 1)[0][0] / 1e6 if unread else None),
            Backlog(state.agenda.backlog, state.agenda.oldest()),
            Backlog(len(expiries), expiries[0][1] if expiries else None),
            Backlog(state.ledger.awaiting_receipt + state.missing.size + upkeep, None),
        ]
        if batch := state.in_doubt:
            parts.append(Backlog(len(batch.keys), batch.since))
        return parts


def must_ask_receiver(host: Host, agent: StoredAgent) -> bool:
    """Whether it has yet to find out what its receiver holds."""
    state, agent_type = agent.state, type_of(agent.configuration)
    if state.contact.needs_takeover:
        return True
    has_met = state.progress.finished_revision or state.contact.identity
    if agent_type and agent_type.can_probe() and not has_met:
        return True
    was_restored = read_note(host, agent.id).version > state.progress.version
    return was_restored and not state.lease.token
