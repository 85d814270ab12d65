"""Says in words why a record is, or is not, at a receiver."""

from dataclasses import dataclass
from datetime import datetime

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.control.preview import catch_up_in_memory
from pushsync_plugin.cycle.agents import is_held_back
from pushsync_plugin.cycle.looking.views import Verdict, View, Viewer
from pushsync_plugin.cycle.sending.decisions import Action, decide_all
from pushsync_plugin.cycle.sending.push import render
from pushsync_plugin.errors import describe
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agent import RunningState, StoredAgent
from pushsync_plugin.storage.ledger import Entry, State
from pushsync_plugin.storage.store import Store
from pushsync_plugin.storage.work import WHOLE_SITE, Reason, Source, Urgency

_WHEREABOUTS = {
    State.HELD: ("yes", "is at the receiver"),
    State.IN_DOUBT: ("in doubt", "may or may not be at the receiver"),
    State.PENDING: ("pending", "was sent, and waits for the receiver's acknowledgement"),
    State.LEAVING: ("pending", "was withdrawn, and waits for the receiver's acknowledgement"),
    State.KEPT: ("yes", "is at the receiver"),
    State.NOTED: ("no", "is not at the receiver"),
}
_CAUSES = {
    Verdict.WANTED: "{principal} may read it.",
    Verdict.BROKEN: "It cannot be loaded: {problem}",
    Verdict.UNDECIDED: "Who may read it cannot be decided: {problem}",
    Verdict.GONE: "The site has no such record: it was deleted, or never existed.",
    Verdict.KEPT: "It was deleted, and the agent's rules do not ask for deletions.",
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
    host: Host, store: Store, stored: StoredAgent, agent: DataSyncAgent, key: str, user: str | None
) -> Explanation:
    state, principal = stored.state, stored.configuration.principal
    viewer = Viewer(host, store, stored, agent)
    with host.snapshot() as snapshot:
        key = ("://" in key and snapshot.key_for_url(key)) or key
        reads_as = viewer.principal_in(snapshot)
        [view] = viewer.look(snapshot, {key: Reason.LOAD})
    catch_up_in_memory(host, store, stored, only=_roots_above(state, view))
    [(view, entry, action)] = decide_all(state, [view])

    def when(moment: float) -> datetime:
        return datetime.fromtimestamp(int(moment), host.timezone)

    at_receiver, whereabouts = _WHEREABOUTS[entry.state if entry else State.NOTED]
    if at_receiver == "yes" and state.receipts.never_come:
        whereabouts = "was accepted by the receiver, which does not confirm that it stored it"
    readers = ", ".join(view.facts.readers[:10] if view.facts else ()) or "nobody"
    cause = _CAUSES[view.verdict].format(principal=principal, readers=readers, problem=view.problem)
    sentences = [f'"{key}" {whereabouts}.', cause]
    if "://" in key and view.verdict is Verdict.GONE and not entry:
        sentences = [f'The site names no record for the address "{key}". Give its key instead.']
    if reads_as != principal:
        sentences.append(f"{principal} no longer exists, so the agent reads as anonymous.")
    last_sent = when(entry.version / 1e6) if entry and entry.version else None
    if last_sent:
        went = "was last tried" if at_receiver == "in doubt" else "last went"
        sentences.append(f"It {went} at {last_sent}.")
    if failure := state.failures.get(key):
        sentences.append(f"It is listed as failed since {when(failure.at)}: {failure.reason}")
    payload = None
    try:
        if view.record:
            payload = render(agent, view.record).decode(errors="replace")
    except Exception as error:
        if not failure:
            sentences.append(f"It cannot be sent: {describe(error)}")
    sentences += _outlook(host, stored, view, entry, action)
    if view.facts and view.facts.changes_at:
        sentences.append(f"Who may read it changes at {when(view.facts.changes_at)}.")
    verdict = view.verdict.value
    return Explanation(
        stored.name, key, at_receiver, verdict, action.value, last_sent, sentences, payload
    )


def _outlook(
    host: Host, stored: StoredAgent, view: View, entry: Entry | None, action: Action
) -> list[str]:
    state = stored.state
    if action in (Action.KEEP, Action.NOTE, Action.FORGET):
        if view.verdict is not Verdict.WANTED or view.key in state.failures:
            return []
        current = entry and entry.state != State.NOTED and entry.fingerprint == view.fingerprint
        return ["It is up to date." if current else "The agent's rules do not ask for this event."]
    fate = "sent" if action is Action.SEND else "withdrawn"
    if view.key in state.missing and state.too_many_missing:
        return [f"It will be {fate} once an administrator confirms the mass deletion."]
    if not _is_awaited(state, view):
        return [f"No signal announced its change, so it will be {fate} by the next sweep."]
    if is_held_back(host, stored):
        why = "is paused" if stored.configuration.paused else "waits for confirmation"
        return [f"It waits to be {fate}, but the agent {why}."]
    if state.backoff.error:
        return [f"It waits to be {fate}, but the agent is failing: {state.backoff.error}"]
    return [f"It is in the backlog, and will be {fate}."]


def _roots_above(state: RunningState, view: View) -> set[str]:
    """The key, and all that it lies beneath in the host or in the ledger."""
    in_host = view.facts.ancestors if view.facts else ()
    return {WHOLE_SITE, view.key, *in_host, *state.ledger.ancestors(view.key)}


def _is_awaited(state: RunningState, view: View) -> bool:
    if state.agenda.holds(view.key) or view.key in state.failures:
        return True
    roots = _roots_above(state, view)
    return any(
        route.root in roots and route.source in (Source.HOST, Source.LEDGER)
        for urgency in Urgency
        for route, _ in state.agenda.walks(urgency)
    )
