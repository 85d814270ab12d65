"""Compares a batch with the ledger, and puts what differs in doubt before it is sent."""

from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.changes import REMOVED
from pushsync_plugin.cycle.looking.batch import Batch
from pushsync_plugin.cycle.looking.views import Verdict, View
from pushsync_plugin.cycle.sending.decisions import Action, Decision, decide_all
from pushsync_plugin.cycle.sending.failures import clear_failure, list_failure
from pushsync_plugin.cycle.sending.outgoing import Outgoing, Sending, write_entries
from pushsync_plugin.storage.agent import InDoubt, RunningState
from pushsync_plugin.storage.ledger import UNKNOWN, UNSEEN, Entry, State, parent_of
from pushsync_plugin.storage.work import Reason, Source, Timer, Urgency

_GOING_OUT = (Action.SEND, Action.WITHDRAW, Action.COPY)
_FAILING = (Verdict.BROKEN, Verdict.UNDECIDED)
_NOT_TO_BE_SENT = (
    Verdict.GONE,
    Verdict.KEPT,
    Verdict.CONTAINER,
    Verdict.UNREADABLE,
    Verdict.OUT_OF_SCOPE,
)


def put_in_doubt(
    state: RunningState, batch: Batch, room: int, now: float, *, from_now: bool
) -> Sending:
    """Strike the batch from the agenda, and get at most `room` of its keys ready to go."""
    batch.strike_from(state)
    sending = Sending(batch.urgency, batch.since, examined=len(batch.views))
    entries: dict[str, Entry | None] = {}
    lineages = set()
    decisions = sorted(decide_all(state, batch.views), key=_withdrawals_first)
    for view, entry, action in decisions:
        goes_out = action in _GOING_OUT
        if goes_out and len(sending.changes) >= room:
            _put_back(state, batch, view, action)
            continue
        if action is not Action.SEND:
            pass_on(state, batch, view, entry)
            _note_trouble(state, view, action, sending, now)
        _note_presence(state, view, action, from_now)
        updated = _updated_entry(view, entry, action)
        if updated is not entry:
            entries[view.key] = updated
        if updated and view.facts:
            lineages.add(view.facts.ancestors)
        if goes_out:
            sending.changes.append(_outgoing(view, updated, action))
            if action is not Action.WITHDRAW and view.record:
                sending.records[view.key] = view.record
            if action is Action.COPY:
                sending.copies.add(view.key)
    walked = [each.route.root for each in batch.stretches if each.route.source is Source.LEDGER]
    write_entries(state, entries, lineages, now, walked)

    if sending.changes:
        sending.previous_version = state.progress.version
        sending.version = state.progress.next_version(now)
        keys = [(c.key, c.ancestors, c.rights, int(c.reasons)) for c in sending.changes]
        state.note_in_doubt(InDoubt(sending.version, batch.since, keys, int(batch.urgency)))
    return sending


def pass_on(state: RunningState, batch: Batch, view: View, entry: Entry | None) -> None:
    """If only a key's rights were checked and they are in order, its content waits its turn."""
    if view.verdict is not Verdict.PASSED or batch.urgency > Urgency.WITHDRAWAL:
        return
    if (item := batch.keys.get(view.key)) and item.reasons & (Reason.LOAD | Reason.OPENED):
        urgency = Urgency.EXPORT if entry and entry.rights == UNSEEN else Urgency.EDIT
        if Reason.SUSPECT in item.reasons:
            urgency = Urgency.DEFERRED
        state.agenda.add(view.key, urgency, item.since, item.reasons, item.turn)


def _withdrawals_first(decision: Decision) -> bool:
    return decision.action is not Action.WITHDRAW


def _put_back(state: RunningState, batch: Batch, view: View, action: Action) -> None:
    urgency, reasons = batch.urgency, view.reasons | Reason.LOAD | Reason.CAUSED
    if action is Action.WITHDRAW:
        urgency, reasons = Urgency.WITHDRAWAL, reasons | Reason.OWN_RIGHTS
    item = batch.keys.get(view.key)
    since, turn = (item.since, item.turn) if item else (batch.since, 0)
    state.agenda.add(view.key, urgency, since, reasons, turn)


def _note_trouble(
    state: RunningState, view: View, action: Action, sending: Sending, now: float
) -> None:
    if action is Action.ASK:
        state.missing.put(view.key)
    elif view.verdict in _FAILING:
        reason = redact(None, view.problem)
        list_failure(state, view.key, reason, now, (view.facts and view.facts.type) or "", UNKNOWN)
        sending.problems.append(reason)
    elif view.verdict in _NOT_TO_BE_SENT and action is not Action.WITHDRAW:
        clear_failure(state, view.key)


def _note_presence(state: RunningState, view: View, action: Action, from_now: bool) -> None:
    if action is Action.ASK:
        return
    key, facts = view.key, view.facts
    state.missing.discard(key)
    if view.verdict is Verdict.GONE:
        state.agenda.cancel_timer(Timer.VISIBILITY, key)
        state.admitted.discard(key)
    elif facts and facts.type:
        if facts.changes_at:
            state.agenda.set_timer(Timer.VISIBILITY, key, facts.changes_at)
        if from_now and (Reason.ADMIT in view.reasons or view.verdict is Verdict.WANTED):
            state.admitted.put(key)


def _updated_entry(view: View, entry: Entry | None, action: Action) -> Entry | None:
    """The entry as it stands whatever a send may bring. The same object if nothing changes."""
    if action is Action.FORGET:
        return None
    if view.facts is None:
        is_newly_kept = view.verdict is Verdict.KEPT and entry and entry.state is not State.KEPT
        return entry._replace(state=State.KEPT, known=True) if entry and is_newly_kept else entry
    if entry is None:
        return _first_entry(view, view.facts.ancestors, action)
    parent, rights, silent = parent_of(view.facts.ancestors), entry.rights, entry.silent_removal
    if view.verdict is Verdict.WANTED:
        silent = REMOVED not in view.events
        copy_is_current = entry.state is State.HELD and entry.fingerprint == view.fingerprint
        if copy_is_current or not entry.was_sent:
            rights = view.rights
    if (parent, rights, silent) == (entry.parent, entry.rights, entry.silent_removal):
        return entry
    return entry._replace(parent=parent, rights=rights, silent_removal=silent)


def _first_entry(view: View, ancestors: tuple[str, ...], action: Action) -> Entry | None:
    if action is Action.NOTE:
        noted = Entry(parent_of(ancestors), State.NOTED, view.fingerprint, view.rights, 0)
        return noted._replace(known=not view.is_new, silent_removal=REMOVED not in view.events)
    if view.verdict is Verdict.PASSED and Reason.DOUBT in view.reasons:
        return Entry.unseen(parent_of(ancestors))
    return None


def _outgoing(view: View, entry: Entry | None, action: Action) -> Outgoing:
    key, reasons, facts = view.key, view.reasons, view.facts
    if entry is None:
        known = not view.is_new
    else:
        known = entry.state is State.NOTED or (entry.known and entry.state is not State.KEPT)
    if action is not Action.WITHDRAW and facts:
        silent = REMOVED not in view.events
        fingerprints = view.fingerprint, view.rights
        return Outgoing(
            key, facts.ancestors, facts.type, *fingerprints, silent, known, reasons, entry
        )
    ancestors, stays_failed = facts and facts.ancestors, view.verdict not in _NOT_TO_BE_SENT
    return Outgoing(
        key, ancestors, None, UNKNOWN, UNKNOWN, False, known, reasons, entry, stays_failed
    )
