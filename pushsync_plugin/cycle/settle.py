"""Writes what became of each shipment into the ledger and the agenda."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from pushsync_plugin.changes import Delivered, Outcome, Pending, Refused, Unavailable
from pushsync_plugin.cycle.books import clear_failure, list_failure, parent_of, write_entries
from pushsync_plugin.cycle.launch import Flight, Shipment
from pushsync_plugin.storage.agenda import (
    CAUSED,
    DEFERRED,
    ECHO,
    EDIT,
    LOAD,
    RECEIPT,
    RESEND,
    RETRY,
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
    Entry,
)

_AGAIN = LOAD | CAUSED | RETRY


@dataclass
class Tally:
    types: Counter[str] = field(default_factory=Counter)
    withdrawn: int = 0
    refusals: list[str] = field(default_factory=list)
    unavailable: Unavailable | None = None


def settle(
    state: RunningState,
    flight: Flight,
    outcomes: Mapping[str, Outcome],
    now: float,
    echo_after: float | None,
) -> Tally:
    """`echo_after` is the settling time, or None where the receiver takes versions."""
    tally, version = Tally(), flight.version
    entries: dict[str, Entry | None] = {}
    tickets: dict[Pending, list[Shipment]] = {}
    unconfirmed = None
    for shipment in flight.shipments:
        key, outcome = shipment.key, outcomes[shipment.key]
        if isinstance(outcome, Refused):
            entries[key] = _refused(state, shipment, outcome, version, now)
            tally.refusals.append(outcome.reason)
            continue
        if isinstance(outcome, Unavailable):
            entries[key] = _unsure(state, shipment, IN_DOUBT, version, outcome.remote_id)
            _requeue(state, flight, shipment, now)
            if outcome.unanswered and echo_after is not None:
                state.agenda.set_timer(ECHO, key, now + echo_after)
            if not tally.unavailable or outcome.retry_after:
                tally.unavailable = outcome
            continue
        if isinstance(outcome, Pending):
            waiting = PENDING if shipment.type else LEAVING
            entries[key] = _unsure(state, shipment, waiting, version, outcome.remote_id)
            tickets.setdefault(Pending(outcome.ticket, outcome.within), []).append(shipment)
            unconfirmed = False
        else:
            entries[key] = _delivered(state, shipment, outcome, version)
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
        state.tickets.put(pending.ticket, Chunk((version, plain)))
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
    for key, ancestors, reasons in in_doubt:
        shipment = Shipment(
            key, ancestors, "", UNKNOWN, UNKNOWN, False, False, reasons, state.ledger.get(key)
        )
        entries[key] = _unsure(state, shipment, IN_DOUBT, version, None)
        state.agenda.add(key, WITHDRAWAL, since, reasons | _AGAIN)
        state.agenda.set_timer(ECHO, key, now + echo_after)
    write_entries(state, entries, (each[1] for each in in_doubt if each[1]), now)
    state.flight.value = ()


def acknowledge(
    state: RunningState,
    ticket: str,
    answers: Mapping[str, tuple[str | None, str | None]] | list[tuple[str | None, str | None]],
    now: float,
) -> None:
    """Apply a receipt. An answer is the reason for a refusal or None, and the receiver's id."""
    version, shipments = _open_ticket(state, ticket)
    if isinstance(answers, list):
        if len(answers) != len(shipments):
            return  # Which answer is whose cannot be told, so the deadline sends them again.
        answers = {s.key: answer for s, answer in zip(shipments, answers, strict=True)}
    entries: dict[str, Entry | None] = {}
    for shipment in shipments:
        if (key := shipment.key) not in answers:
            continue
        refusal, remote_id = answers[key]
        entry = state.ledger.get(key)
        if entry and entry.version == version and entry.state in AWAITING_RECEIPT:
            shipment = shipment._replace(ancestors=None)
            remote_id = remote_id or entry.remote_id
            if refusal is None:
                entries[key] = _delivered(state, shipment, Delivered(remote_id), version)
            else:
                entries[key] = _refused(state, shipment, Refused(refusal), version, now)
                # Its readers may have changed while the receipt was on its way.
                state.agenda.add(key, WITHDRAWAL, now, CAUSED)
        elif refusal is None and (entry is None or entry.state == HELD):
            # It may have overwritten the newer version, which was acknowledged first.
            state.agenda.add(key, WITHDRAWAL, now, RESEND)
    state.ledger.write(entries)
    if not shipments:
        return
    chunk = state.tickets.get(ticket)
    if unanswered := [each for each in chunk.value[1] if each[0] not in answers]:
        if len(unanswered) < len(shipments):
            chunk.value = (version, unanswered)
    else:
        state.tickets.discard(ticket)
        state.agenda.cancel_timer(RECEIPT, ticket)


def expire(state: RunningState, ticket: str, now: float) -> None:
    """No receipt came in time, so send again."""
    version, shipments = _open_ticket(state, ticket)
    for key in (shipment.key for shipment in shipments):
        entry = state.ledger.get(key)
        if entry and entry.version == version:
            state.ledger.write({key: entry._replace(state=IN_DOUBT)})
            state.agenda.add(key, WITHDRAWAL if entry.state == LEAVING else EDIT, now, _AGAIN)
    state.tickets.discard(ticket)


def _open_ticket(state: RunningState, ticket: str) -> tuple[int, list[Shipment]]:
    chunk = state.tickets.get(ticket)
    version, plain = chunk.value if chunk else (0, [])
    shipments = map(Shipment._make, plain)
    return version, [s._replace(prior=s.prior and Entry._make(s.prior)) for s in shipments]


def _parent(state: RunningState, shipment: Shipment) -> str:
    if shipment.ancestors is None:
        return state.ledger.parent(shipment.key)
    return parent_of(shipment.ancestors)


def _delivered(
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
    return Entry(
        _parent(state, shipment),
        standing,
        shipment.fingerprint,
        shipment.exposure if same_exposure else UNKNOWN,
        version,
        remote_id or (prior.remote_id if prior else None),
        shipment.known or bool(prior and prior.known),
        shipment.silent_removal,
    )


def _refused(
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


def _requeue(state: RunningState, flight: Flight, shipment: Shipment, now: float) -> None:
    urgency, since = (flight.urgency if shipment.type else WITHDRAWAL), flight.since
    # One that keeps failing alone steps aside, in case it is what brings the receiver down.
    if len(flight.shipments) == 1 and state.progress.streak:
        urgency, since = (urgency, now) if urgency == WITHDRAWAL else (DEFERRED, since)
    state.agenda.add(shipment.key, urgency, since, shipment.reasons | _AGAIN)
