"""What a cycle would send and withdraw. It goes through the same steps, and commits none."""

import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.cycle.agents import Scope, common_settings, current_standing
from pushsync_plugin.cycle.intake import requests
from pushsync_plugin.cycle.intake.hints import fire_timers, take_in
from pushsync_plugin.cycle.intake.sequencer import copy_to_log
from pushsync_plugin.cycle.looking.batch import strike, take_batch
from pushsync_plugin.cycle.looking.views import Verdict, Viewer
from pushsync_plugin.cycle.receiver.version_note import noted_version
from pushsync_plugin.cycle.sending.decisions import Action
from pushsync_plugin.cycle.sending.doubt import pass_on, plan
from pushsync_plugin.cycle.sending.push import render
from pushsync_plugin.cycle.sending.settle import recover
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Host
from pushsync_plugin.records import ANONYMOUS
from pushsync_plugin.storage.agenda import LOAD, NOTHING, REFUSED_WITHDRAWAL
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.log import CAPACITY
from pushsync_plugin.storage.store import Store

_PAGE = 500


@dataclass
class Preview:
    send: list[str] = field(default_factory=list)
    withdraw: list[str] = field(default_factory=list)
    fail: dict[str, str] = field(default_factory=dict)


@dataclass
class Estimate:
    """What a new agent would send."""

    records: int = 0
    not_public: int = 0
    examined: int = 0
    total: int | None = None
    """Roughly how many keys the site has."""
    complete: bool = False


class _LeaveOutbox(Exception):
    pass


def catch_up_in_memory(
    host: Host, store: Store, stored: StoredAgent, only: Container[str] | None = None
) -> None:
    """Put all that waits on the agenda. The caller must not commit."""
    now, state = host.now(), stored.state
    noted = 0 if state.lease.token else noted_version(host, stored.id)
    with suppress(_LeaveOutbox), host.outbox(CAPACITY) as relayed:
        store.log.extend(relayed)
        raise _LeaveOutbox
    while copy_to_log(store, ()):
        pass
    recover(state, now, echo_after=math.inf)
    fire_timers(state, REFUSED_WITHDRAWAL, math.inf, now)
    while take_in(stored, store.log, now, common_settings(stored.configuration).sweep, only).more:
        pass
    if noted > state.progress.version:
        requests.adopt(state, now)
    if current_standing(host, stored.configuration.principal) != state.progress.standing:
        requests.recheck(state, now)


def preview(host: Host, store: Store, stored: StoredAgent, agent: DataSyncAgent) -> Preview:
    catch_up_in_memory(host, store, stored)
    state, scope = stored.state, Scope.of(stored.configuration)
    viewer = Viewer(scope, agent, state)
    actions: dict[str, Action] = {}
    found = Preview()
    limit = agent.settings.limit or None
    while state.agenda.urgency() != NOTHING and (limit is None or len(actions) < limit):
        batch = take_batch(host, state, viewer, state.agenda.urgency(), _PAGE)
        strike(batch, state)
        for sighting, entry, action, _ in plan(state, scope, batch.sightings):
            pass_on(state, sighting, entry, batch)
            if sighting.problem:
                found.fail[sighting.key] = sighting.problem
            try:
                if action is Action.SEND and sighting.record:
                    render(agent, sighting.record)
            except Exception as error:
                found.fail[sighting.key] = describe(error)
            else:
                if action in (Action.SEND, Action.WITHDRAW):
                    actions[sighting.key] = action
        stored._p_jar.cacheGC()
    for key, action in list(actions.items())[:limit]:
        (found.send if action is Action.SEND else found.withdraw).append(key)
    return found


def estimate(host: Host, stored: StoredAgent, agent: DataSyncAgent, at_most: int) -> Estimate:
    """Count over the first `at_most` keys of the site, for an agent that is not saved yet."""
    scope = Scope.of(stored.configuration)
    viewer = Viewer(scope, agent, stored.state)
    found, cursor = Estimate(), None
    with host.snapshot() as snapshot:
        while not found.complete and found.examined < at_most:
            keys, cursor = snapshot.walk(None, cursor, _PAGE)
            _, sightings = viewer.look(snapshot, dict.fromkeys(keys, LOAD if scope.rules else 0))
            for sighting in sightings:
                if sighting.verdict in (Verdict.WANTED, Verdict.PASSED) and sighting.facts:
                    found.records += 1
                    found.not_public += ANONYMOUS not in sighting.facts.readers
            found.examined += len(keys)
            found.complete = cursor is None
        found.total = found.examined if found.complete else snapshot.count(None)
    return found
