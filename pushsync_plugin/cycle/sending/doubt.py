"""Compares a batch with the ledger, and puts what differs in doubt before it is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.changes import REMOVED
from pushsync_plugin.cycle.agents import Scope
from pushsync_plugin.cycle.looking.batch import Batch, strike
from pushsync_plugin.cycle.looking.views import Sighting, Verdict
from pushsync_plugin.cycle.sending.books import (
    clear_failure,
    list_failure,
    parent_of,
    write_entries,
)
from pushsync_plugin.cycle.sending.decisions import Action, decide
from pushsync_plugin.records import Record
from pushsync_plugin.storage.agenda import (
    ADMIT,
    CAUSED,
    CREATED,
    DEFERRED,
    DOUBT,
    EDIT,
    EDITED,
    EXPORT,
    LEDGER,
    LOAD,
    OPENED,
    SUSPECT,
    VISIBILITY,
    WITHDRAWAL,
)
from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.ledger import HELD, IN_DOUBT, NOTED, UNKNOWN, UNSEEN, Entry
from pushsync_plugin.storage.log import microseconds

_FAILING = (Verdict.BROKEN, Verdict.UNDECIDED)
_NOT_TO_BE_SENT = (Verdict.GONE, Verdict.CONTAINER, Verdict.UNREADABLE, Verdict.OUT_OF_SCOPE)


class Shipment(NamedTuple):
    """One key on its way, with all that settling it needs."""

    key: str
    ancestors: tuple[str, ...] | None
    """None where the host no longer knows them."""
    type: str | None
    """None for a withdrawal."""
    fingerprint: int
    exposure: int
    silent_removal: bool
    known: bool
    reasons: int
    prior: Entry | None
    stays_failed: bool = False
    """Only its old copy is withdrawn: the record itself still has to arrive."""


@dataclass
class Flight:
    urgency: int
    since: float
    version: int = 0
    shipments: list[Shipment] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)
    examined: int = 0
    problems: list[str] = field(default_factory=list)


def plan(
    state: RunningState, scope: Scope, sightings: list[Sighting]
) -> Iterator[tuple[Sighting, Entry | None, Action, bool]]:
    """Each sighting with its ledger entry, what to do, and whether the record is new."""
    ledger, any_failures = state.ledger, state.failures.size
    for sighting in sightings:
        key = sighting.key
        entry = ledger.get(key)
        is_new = (
            scope.since is None
            or sighting.reasons & (CREATED | EDITED) != EDITED
            or key in state.admitted
        )
        failure = state.failure(key) if any_failures else None
        yield sighting, entry, decide(sighting, entry, failure, is_new), is_new


def launch(state: RunningState, scope: Scope, batch: Batch, room: int, now: float) -> Flight:
    """Strike the batch from the agenda, and put at most `room` of its keys in flight."""
    strike(batch, state)
    flight = Flight(batch.urgency, batch.since, examined=len(batch.sightings))
    entries: dict[str, Entry | None] = {}
    lineages = set()
    planned = list(plan(state, scope, batch.sightings))
    planned.sort(key=lambda step: step[2] is not Action.WITHDRAW)
    in_question = state.missing.size or state.failures.size
    for sighting, entry, action, is_new in planned:
        key, facts = sighting.key, sighting.facts
        sending = action is Action.SEND or action is Action.WITHDRAW
        if sending and len(flight.shipments) >= room:
            urgency = WITHDRAWAL if action is Action.WITHDRAW else batch.urgency
            item = batch.keys.get(key)
            since, turn = (item.since, item.turn) if item else (batch.since, 0)
            state.agenda.add(key, urgency, since, sighting.reasons | LOAD | CAUSED, turn)
            continue
        pass_on(state, sighting, entry, batch)
        if in_question or action is not Action.SEND or scope.since or (facts and facts.changes_at):
            _keep_books(state, scope, sighting, action, flight, now)
        updated = _updated_entry(sighting, entry, action, is_new)
        if updated is None and _may_be_there(sighting):
            updated = Entry(
                parent_of(facts.ancestors if facts else ()), IN_DOUBT, UNKNOWN, UNSEEN, 0
            )
        if updated is not entry:
            entries[key] = updated
            if updated and facts:
                lineages.add(facts.ancestors)
        elif entry and facts:
            lineages.add(facts.ancestors)
        if sending:
            flight.shipments.append(_shipment(sighting, updated, action, is_new))
            if action is Action.SEND and sighting.record:
                flight.records[key] = sighting.record
    walked = [each.route.root for each in batch.stretches if each.route.source == LEDGER]
    write_entries(state, entries, lineages, now, walked)

    if flight.shipments:
        progress = state.progress
        flight.version = progress.version = max(progress.version + 1, microseconds(now))
        in_doubt = [(s.key, s.ancestors, s.exposure, s.reasons) for s in flight.shipments]
        state.flight.value = (flight.version, batch.since, in_doubt)
    return flight


def pass_on(state: RunningState, sighting: Sighting, entry: Entry | None, batch: Batch) -> None:
    """If only a key's rights were checked and they are in order, its content waits its turn."""
    if sighting.verdict is not Verdict.PASSED or batch.urgency > WITHDRAWAL:
        return
    if (item := batch.keys.get(sighting.key)) and item.reasons & (LOAD | OPENED):
        usual = EXPORT if entry and entry.exposure == UNSEEN else EDIT
        urgency = DEFERRED if item.reasons & SUSPECT else usual
        state.agenda.add(sighting.key, urgency, item.since, item.reasons, item.turn)


def _may_be_there(sighting: Sighting) -> bool:
    return sighting.verdict is Verdict.PASSED and bool(sighting.reasons & DOUBT)


def _keep_books(
    state: RunningState,
    scope: Scope,
    sighting: Sighting,
    action: Action,
    flight: Flight,
    now: float,
) -> None:
    key, verdict, facts = sighting.key, sighting.verdict, sighting.facts
    if action is Action.ASK:
        state.missing.put(key)
        return
    state.missing.discard(key)
    if verdict in _FAILING:
        reason = redact(None, sighting.problem)
        list_failure(state, key, reason, now, (facts and facts.type) or "", UNKNOWN)
        flight.problems.append(reason)
    elif verdict in _NOT_TO_BE_SENT and action is not Action.WITHDRAW:
        clear_failure(state, key)
    if verdict is Verdict.GONE:
        state.agenda.cancel_timer(VISIBILITY, key)
        state.admitted.discard(key)
    elif facts and facts.type:
        if facts.changes_at:
            state.agenda.set_timer(VISIBILITY, key, facts.changes_at)
        if scope.since and (sighting.reasons & ADMIT or verdict is Verdict.WANTED):
            state.admitted.put(key)


def _updated_entry(
    sighting: Sighting, entry: Entry | None, action: Action, is_new: bool
) -> Entry | None:
    """The entry as it stands whatever a send may bring. The same object if nothing changes."""
    facts = sighting.facts
    if action is Action.FORGET:
        return None
    if facts is None or (entry is None and action is not Action.NOTE):
        return entry
    parent, silent = parent_of(facts.ancestors), REMOVED not in sighting.events
    if entry is None:
        return Entry(
            parent, NOTED, sighting.fingerprint, sighting.exposure, 0, None, not is_new, silent
        )
    exposure = entry.exposure
    if sighting.verdict is not Verdict.WANTED:
        silent = entry.silent_removal
    elif entry.state == NOTED or (
        entry.state == HELD and entry.fingerprint == sighting.fingerprint
    ):
        exposure = sighting.exposure
    if (parent, exposure, silent) == (entry.parent, entry.exposure, entry.silent_removal):
        return entry
    return entry._replace(parent=parent, exposure=exposure, silent_removal=silent)


def _shipment(sighting: Sighting, entry: Entry | None, action: Action, is_new: bool) -> Shipment:
    key, reasons, facts = sighting.key, sighting.reasons, sighting.facts
    ancestors = facts.ancestors if facts else None
    known = (entry.known or entry.state == NOTED) if entry else not is_new
    if action is Action.SEND and facts:
        silent = REMOVED not in sighting.events
        fingerprint, exposure = sighting.fingerprint, sighting.exposure
        return Shipment(
            key, ancestors, facts.type, fingerprint, exposure, silent, known, reasons, entry
        )
    stays_failed = sighting.verdict not in _NOT_TO_BE_SENT
    return Shipment(
        key, ancestors, None, UNKNOWN, UNKNOWN, False, known, reasons, entry, stays_failed
    )
