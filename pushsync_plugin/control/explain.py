"""Says in words why a record is, or is not, at a receiver."""

from dataclasses import dataclass
from datetime import datetime

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.control.preview import catch_up_in_memory
from pushsync_plugin.cycle.agents import Scope
from pushsync_plugin.cycle.looking.views import Sighting, Verdict, Viewer
from pushsync_plugin.cycle.loop import is_held_back
from pushsync_plugin.cycle.sending.decisions import Action
from pushsync_plugin.cycle.sending.doubt import plan
from pushsync_plugin.cycle.sending.push import render
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import HOST, LEDGER, LOAD, NOTHING, WHOLE_SITE
from pushsync_plugin.storage.agent import RunningState, StoredAgent
from pushsync_plugin.storage.ledger import HELD, IN_DOUBT, LEAVING, NOTED, PENDING, Entry
from pushsync_plugin.storage.store import Store

_WHEREABOUTS = {
    HELD: ("yes", "is at the receiver"),
    IN_DOUBT: ("in doubt", "may or may not be at the receiver"),
    PENDING: ("pending", "was sent, and waits for the receiver's acknowledgement"),
    LEAVING: ("pending", "was withdrawn, and waits for the receiver's acknowledgement"),
    NOTED: ("no", "is not at the receiver"),
}
_CAUSES = {
    Verdict.WANTED: "{principal} may read it.",
    Verdict.BROKEN: "It cannot be loaded: {problem}",
    Verdict.UNDECIDED: "Who may read it cannot be decided: {problem}",
    Verdict.GONE: "The site has no such record: it was deleted, or never existed.",
    Verdict.CONTAINER: "It is a container, not a record.",
    Verdict.UNREADABLE: "The agent reads as {principal}, who may not read it. Readers: {readers}.",
    Verdict.OUT_OF_SCOPE: "It is outside the agent's scope, or matches none of its rules.",
    Verdict.BEFORE_START: "It is older than the agent, which started from now. Export it.",
}


@dataclass(frozen=True)
class Explanation:
    agent: str
    key: str
    at_receiver: str
    """By the ledger: yes, no, in doubt or pending."""
    verdict: str
    next_action: str
    last_sent: datetime | None
    sentences: list[str]
    payload: str | None
    """What would go out now."""


def explain(
    host: Host, store: Store, stored: StoredAgent, agent: DataSyncAgent, key: str
) -> Explanation:
    state, scope = stored.state, Scope.of(stored.configuration)
    with host.snapshot() as snapshot:
        key = ("://" in key and snapshot.key_for_url(key)) or key
        standing, sightings = Viewer(scope, agent, state).look(snapshot, {key: LOAD})
    catch_up_in_memory(host, store, stored, only=_roots_above(state, sightings[0]))
    [(sighting, entry, action, _)] = plan(state, scope, sightings)

    def when(moment: float) -> datetime:
        return datetime.fromtimestamp(int(moment), host.timezone)

    at_receiver, whereabouts = _WHEREABOUTS[entry.state if entry else NOTED]
    if at_receiver == "yes" and state.progress.unconfirmed:
        whereabouts = "was accepted by the receiver, which does not confirm that it stored it"
    readers = ", ".join(sighting.facts.readers[:10] if sighting.facts else ()) or "nobody"
    cause = _CAUSES[sighting.verdict].format(
        principal=scope.principal, readers=readers, problem=sighting.problem
    )
    sentences = [f'"{key}" {whereabouts}.', cause]
    if "://" in key and sighting.verdict is Verdict.GONE and not entry:
        sentences = [f'The site names no record for the address "{key}". Give its key instead.']
    if standing is None:
        sentences.append(f"{scope.principal} no longer exists, so the agent reads as anonymous.")
    last_sent = when(entry.version / 1e6) if entry and entry.version else None
    if last_sent:
        went = "was last tried" if at_receiver == "in doubt" else "last went"
        sentences.append(f"It {went} at {last_sent}.")
    if failure := state.failure(key):
        sentences.append(f"It is listed as failed since {when(failure.at)}: {failure.reason}")
    payload = None
    try:
        if sighting.record:
            payload = render(agent, sighting.record).decode(errors="replace")
    except Exception as error:
        if not failure:
            sentences.append(f"It cannot be sent: {describe(error)}")
    sentences += _outlook(host, stored, sighting, entry, action)
    if sighting.facts and sighting.facts.changes_at:
        sentences.append(f"Who may read it changes at {when(sighting.facts.changes_at)}.")
    verdict = sighting.verdict.value
    return Explanation(
        stored.name, key, at_receiver, verdict, action.value, last_sent, sentences, payload
    )


def _outlook(
    host: Host, stored: StoredAgent, sighting: Sighting, entry: Entry | None, action: Action
) -> list[str]:
    state = stored.state
    if action in (Action.KEEP, Action.NOTE, Action.FORGET):
        if sighting.verdict is not Verdict.WANTED or sighting.key in state.failures:
            return []
        current = entry and entry.state != NOTED and entry.fingerprint == sighting.fingerprint
        return ["It is up to date." if current else "The agent's rules do not ask for this event."]
    fate = "sent" if action is Action.SEND else "withdrawn"
    if sighting.key in state.missing and state.too_many_missing:
        return [f"It will be {fate} once an administrator confirms the mass deletion."]
    if not _is_awaited(state, sighting):
        return [f"No signal announced its change, so it will be {fate} by the next sweep."]
    if is_held_back(host, stored):
        why = "is paused" if stored.configuration.paused else "waits for confirmation"
        return [f"It waits to be {fate}, but the agent {why}."]
    if state.progress.error:
        return [f"It waits to be {fate}, but the agent is failing: {state.progress.error}"]
    return [f"It is in the backlog, and will be {fate}."]


def _roots_above(state: RunningState, sighting: Sighting) -> set[str]:
    """The key, and all that it lies beneath in the host or in the ledger."""
    key = sighting.key
    roots = {WHOLE_SITE, key, *(sighting.facts.ancestors if sighting.facts else ())}
    while (key := state.ledger.parent(key)) != WHOLE_SITE:
        roots.add(key)
    return roots


def _is_awaited(state: RunningState, sighting: Sighting) -> bool:
    if state.agenda.holds(sighting.key) or sighting.key in state.failures:
        return True
    roots = _roots_above(state, sighting)
    return any(
        route.root in roots and route.source in (HOST, LEDGER)
        for urgency in range(NOTHING)
        for route, _ in state.agenda.walks(urgency)
    )
