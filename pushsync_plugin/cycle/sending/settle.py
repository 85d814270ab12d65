"""Writes what became of each shipment into the ledger and the agenda."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pushsync_plugin.changes import Delivered, Outcome, Pending, Refused, Unavailable
from pushsync_plugin.cycle.sending.books import (
    clear_failure,
    list_failure,
    parent_of,
    write_entries,
)
from pushsync_plugin.cycle.sending.doubt import Flight, Shipment
from pushsync_plugin.storage.agenda import (
    CAUSED,
    DEFERRED,
    ECHO,
    LOAD,
    RECEIPT,
    RESEND,
    RETRY,
    STUCK,
    SUSPECT,
    WITHDRAWAL,
)
from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.lanes import Chunk
from pushsync_plugin.storage.ledger import (
    AWAITING_RECEIPT,
    HELD,
    IN_DOUBT,
    LEAVING,
    NOTED,
    PENDING,
    UNKNOWN,
    UNSEEN,
    Entry,
)
from pushsync_plugin.storage.runs import Run

AGAIN = LOAD | CAUSED | RETRY


@dataclass
class Tally:
    types: Counter[str] = field(default_factory=Counter)
    withdrawn: int = 0
    refusals: list[str] = field(default_factory=list)
    unavailable: Unavailable | None = None

    @property
    def answered(self) -> bool:
        return bool(self.types or self.withdrawn or self.refusals)

    def added_to(self, run: Run, flight: Flight, now: float) -> Run:
        problems = flight.problems + self.refusals
        return replace(
            run,
            seconds=now - run.started,
            examined=run.examined + flight.examined,
            sent=run.sent + self.types.total(),
            types=dict(Counter(run.types) + self.types),
            withdrawn=run.withdrawn + self.withdrawn,
            failed=run.failed + len(problems),
            refusal=problems[-1] if problems else run.refusal,
        )


def settle(
    state: RunningState,
    flight: Flight,
    outcomes: Mapping[str, Outcome],
    now: float,
    echo_after: float,
) -> Tally:
    tally, version = Tally(), flight.version
    entries: dict[str, Entry | None] = {}
    tickets: dict[Pending, list[Shipment]] = {}
    unconfirmed = None
    for place, shipment in enumerate(flight.shipments):
        key, outcome = shipment.key, outcomes[shipment.key]
        if isinstance(outcome, Refused):
            entries[key] = as_refused(state, shipment, outcome, version, now)
            tally.refusals.append(outcome.reason)
            continue
        if isinstance(outcome, Unavailable):
            entries[key] = _unsure(state, shipment, IN_DOUBT, version, outcome.remote_id)
            _requeue(state, flight, place, now)
            if outcome.unanswered:  # Versions are no guard once an index has been rebuilt.
                state.agenda.set_timer(ECHO, key, now + echo_after)
            if not tally.unavailable or outcome.retry_after:
                tally.unavailable = outcome
            continue
        if isinstance(outcome, Pending):
            if outcome.may_be_cut_off and state.progress.receipts_overdue:
                outcome = replace(outcome, promised=False)
            waiting = PENDING if shipment.type else LEAVING
            entries[key] = (
                _unsure(state, shipment, waiting, version, outcome.remote_id)
                if outcome.promised
                else as_delivered(state, shipment, Delivered(outcome.remote_id), version)
            )
            tickets.setdefault(replace(outcome, remote_id=None), []).append(shipment)
            unconfirmed = not outcome.promised
        else:
            entries[key] = as_delivered(state, shipment, outcome, version)
            unconfirmed = not outcome.confirmed
            state.progress.delivered_version = version
        if shipment.type:
            tally.types[shipment.type] += 1
        else:
            tally.withdrawn += 1
    lineages = (s.ancestors for s in flight.shipments if s.ancestors and entries[s.key])
    write_entries(state, entries, lineages, now)
    for pending, shipments in tickets.items():
        plain = [tuple(s._replace(prior=s.prior and tuple(s.prior))) for s in shipments]  # type: ignore[arg-type]
        state.tickets.put(pending.ticket, Chunk((version, plain, pending.promised)))
        state.agenda.set_timer(RECEIPT, pending.ticket, now + pending.within)
    if unconfirmed is not None:
        state.progress.unconfirmed = unconfirmed
    state.flight.value = ()
    return tally


def recover(state: RunningState, now: float, echo_after: float) -> None:
    """Put in doubt what a job that died, or lost its lease, had in flight."""
    if not state.flight.value:
        return
    version, since, in_doubt = state.flight.value
    entries: dict[str, Entry | None] = {}
    for key, ancestors, exposure, reasons in in_doubt:
        shipment = Shipment(
            key, ancestors, "", UNKNOWN, exposure, False, False, reasons, state.ledger.get(key)
        )
        entries[key] = _unsure(state, shipment, IN_DOUBT, version, None)
        state.agenda.add(key, WITHDRAWAL, since, reasons | AGAIN)
        state.agenda.set_timer(ECHO, key, now + echo_after)
    write_entries(state, entries, (each[1] for each in in_doubt if each[1]), now)
    state.flight.value = ()


def _parent(state: RunningState, shipment: Shipment) -> str:
    if shipment.ancestors is None:
        return state.ledger.parent(shipment.key)
    return parent_of(shipment.ancestors)


def as_delivered(
    state: RunningState, shipment: Shipment, outcome: Delivered, version: int
) -> Entry | None:
    failure = state.failure(shipment.key) if shipment.stays_failed else None
    if failure is None:
        clear_failure(state, shipment.key)
    if not shipment.type:
        return None
    prior = shipment.prior
    return Entry(
        _parent(state, shipment),
        HELD,
        shipment.fingerprint,
        shipment.exposure,
        version,
        outcome.remote_id or (prior.remote_id if prior else None),
        True,
        shipment.silent_removal,
    )


def _unsure(
    state: RunningState, shipment: Shipment, standing: int, version: int, remote_id: str | None
) -> Entry:
    """The entry of a key of which the receiver may hold the old version or the new."""
    prior = shipment.prior
    same_exposure = prior is None or prior.state == NOTED or prior.exposure == shipment.exposure
    unseen = prior is not None and prior.exposure == UNSEEN
    return Entry(
        _parent(state, shipment),
        standing,
        shipment.fingerprint,
        shipment.exposure if same_exposure else UNSEEN if unseen else UNKNOWN,
        version,
        remote_id or (prior.remote_id if prior else None),
        shipment.known or bool(prior and prior.known),
        shipment.silent_removal,
    )


def as_refused(
    state: RunningState, shipment: Shipment, outcome: Refused, version: int, now: float
) -> Entry | None:
    key, prior = shipment.key, shipment.prior
    withdrawal = not shipment.type
    list_failure(
        state, key, outcome.reason, now, shipment.type or "", shipment.fingerprint, withdrawal
    )
    if withdrawal or outcome.remote_id or (prior and prior.state in AWAITING_RECEIPT):
        entry = _unsure(state, shipment, IN_DOUBT, version, outcome.remote_id)
    elif prior:
        entry = prior._replace(parent=_parent(state, shipment))
    elif shipment.reasons & RESEND == RESEND:
        # Something else may have put a copy there, with any readers.
        entry = _unsure(state, shipment, IN_DOUBT, version, None)._replace(exposure=UNKNOWN)
    else:
        return None
    if not withdrawal and entry.state != NOTED and entry.exposure != shipment.exposure:
        state.agenda.add(key, WITHDRAWAL, now, LOAD | CAUSED)
    return entry


def _requeue(state: RunningState, flight: Flight, place: int, now: float) -> None:
    shipment = flight.shipments[place]
    reasons = shipment.reasons | AGAIN
    urgency = flight.urgency if shipment.type else min(flight.urgency, WITHDRAWAL)
    if urgency in (STUCK, DEFERRED) or (len(flight.shipments) == 1 and state.progress.streak):
        aside = STUCK if urgency <= WITHDRAWAL else DEFERRED
        state.agenda.add(shipment.key, aside, flight.since, reasons | SUSPECT, turn=now)
    else:
        # In the same order, so that smaller and smaller batches close in on one that is at fault.
        state.agenda.add(shipment.key, urgency, flight.since, reasons, flight.since + place / 1e6)
