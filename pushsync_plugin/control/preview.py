"""What a cycle would send and withdraw. It goes through the same steps, and commits none."""

import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.cycle.agents import common_settings
from pushsync_plugin.cycle.intake.hints import take_in
from pushsync_plugin.cycle.intake.requests import Distrust
from pushsync_plugin.cycle.intake.sequencer import copy_to_log
from pushsync_plugin.cycle.intake.timers import fire_timers
from pushsync_plugin.cycle.looking.batch import Batches
from pushsync_plugin.cycle.looking.standing import current_standing, follow_standing
from pushsync_plugin.cycle.looking.views import Verdict, Viewer
from pushsync_plugin.cycle.receiver.version_note import read_note
from pushsync_plugin.cycle.sending.decisions import Action, decide_all
from pushsync_plugin.cycle.sending.doubt import pass_on
from pushsync_plugin.cycle.sending.push import render
from pushsync_plugin.cycle.sending.settle import recover
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Host
from pushsync_plugin.records import ANONYMOUS
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.log import CAPACITY
from pushsync_plugin.storage.session import Session
from pushsync_plugin.storage.store import Store
from pushsync_plugin.storage.work import Reason, Timer, Urgency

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
    noted = 0 if state.lease.token else read_note(host, stored.id).version
    with suppress(_LeaveOutbox), host.outbox(CAPACITY) as relayed:
        store.log.extend(relayed)
        raise _LeaveOutbox
    while copy_to_log(store, ()):
        pass
    recover(state, now, settling_time=math.inf)
    fire_timers(state, Timer.REFUSED_WITHDRAWAL, math.inf, now)
    while take_in(stored, store.log, now, common_settings(stored.configuration).sweep, only).more:
        pass
    if noted > state.progress.version:
        Distrust().apply(state, now)
    follow_standing(state, current_standing(host, stored.configuration.principal), now)


def preview(
    host: Host, session: Session, store: Store, stored: StoredAgent, agent: DataSyncAgent
) -> Preview:
    catch_up_in_memory(host, store, stored)
    state = stored.state
    batches = Batches(host, stored, Viewer(host, store, stored, agent), share=False)
    actions: dict[str, Action] = {}
    found = Preview()
    limit = agent.settings.limit or None
    while state.agenda.urgency() is not Urgency.NOTHING and (limit is None or len(actions) < limit):
        batch = batches.take(state.agenda.urgency(), _PAGE)
        batch.strike_from(state)
        for view, entry, action in decide_all(state, batch.views):
            pass_on(state, batch, view, entry)
            if view.problem:
                found.fail[view.key] = view.problem
            try:
                if action is Action.SEND and view.record:
                    render(agent, view.record)
            except Exception as error:
                found.fail[view.key] = describe(error)
            else:
                if action in (Action.SEND, Action.WITHDRAW):
                    actions[view.key] = action
        session.connection.cacheGC()
    for key, action in list(actions.items())[:limit]:
        (found.send if action is Action.SEND else found.withdraw).append(key)
    return found


def estimate(host: Host, stored: StoredAgent, agent: DataSyncAgent, at_most: int) -> Estimate:
    """Count over the first `at_most` keys of the site, for an agent that is not saved yet."""
    viewer = Viewer(host, None, stored, agent)
    reasons = Reason.LOAD if viewer.admission.rules else Reason.CHECK
    found, cursor = Estimate(), None
    with host.snapshot() as snapshot:
        while not found.complete and found.examined < at_most:
            keys, cursor = snapshot.walk(None, cursor, _PAGE)
            for view in viewer.look(snapshot, dict.fromkeys(keys, reasons)):
                if view.verdict in (Verdict.WANTED, Verdict.PASSED) and view.facts:
                    found.records += 1
                    found.not_public += ANONYMOUS not in view.facts.readers
            found.examined += len(keys)
            found.complete = cursor is None
        found.total = found.examined if found.complete else snapshot.count(None)
    return found
