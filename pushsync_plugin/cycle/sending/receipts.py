"""Settles shipments whose receiver answers later. A receipt settles only the version it names."""

from collections.abc import Mapping

from pushsync_plugin.changes import Delivered, Refused
from pushsync_plugin.cycle.sending.doubt import Shipment
from pushsync_plugin.cycle.sending.settle import AGAIN, as_delivered, as_refused
from pushsync_plugin.storage.agenda import CAUSED, EDIT, RECEIPT, RESEND, WITHDRAWAL
from pushsync_plugin.storage.agent import RunningState
from pushsync_plugin.storage.ledger import AWAITING_RECEIPT, HELD, IN_DOUBT, LEAVING, Entry

Answer = tuple[str | None, str | None]
"""The reason for a refusal or None, and the receiver's own id."""


def acknowledge(
    state: RunningState, ticket: str, answers: Mapping[str, Answer] | list[Answer], now: float
) -> None:
    if (chunk := state.tickets.get(ticket)) is None:
        return
    version, shipments, promised = chunk.value
    if isinstance(answers, list):
        if len(answers) != len(shipments):
            return  # Which answer is whose cannot be told, so the deadline sends them again.
        answers = {plain[0]: answer for plain, answer in zip(shipments, answers, strict=True)}
    entries: dict[str, Entry | None] = {}
    for shipment in (_revived(plain) for plain in shipments if plain[0] in answers):
        key, entry = shipment.key, state.ledger.get(shipment.key)
        refusal, remote_id = answers[key]
        if promised:
            latest = entry and entry.version == version and entry.state in AWAITING_RECEIPT
        else:
            latest = entry.version == version if entry else not shipment.type
        if latest and refusal is not None:
            entries[key] = as_refused(state, shipment, Refused(refusal), version, now)
            if shipment.type:  # Its readers may have changed while the receipt was on its way.
                state.agenda.add(key, WITHDRAWAL, now, CAUSED)
        elif latest:
            delivered = Delivered(remote_id or (entry.remote_id if entry else None))
            entries[key] = as_delivered(state, shipment, delivered, version)
        elif promised and refusal is None and (entry is None or entry.state == HELD):
            # It may have overwritten the newer version, which was acknowledged first.
            state.agenda.add(key, WITHDRAWAL, now, RESEND)
    state.ledger.write(entries)
    state.progress.unconfirmed = state.progress.receipts_overdue = False
    if unanswered := [plain for plain in shipments if plain[0] not in answers]:
        chunk.value = (version, unanswered, promised)
    else:
        state.tickets.discard(ticket)
        state.agenda.cancel_timer(RECEIPT, ticket)


def expire(state: RunningState, ticket: str, now: float) -> None:
    """No receipt came in time, so what was promised one is sent again."""
    state.agenda.cancel_timer(RECEIPT, ticket)
    if (chunk := state.tickets.get(ticket)) is None:
        return
    state.tickets.discard(ticket)
    version, shipments, promised = chunk.value
    if not promised:
        return
    state.progress.receipts_overdue = True
    for key, *_ in shipments:
        entry = state.ledger.get(key)
        if entry and entry.version == version:
            state.ledger.write({key: entry._replace(state=IN_DOUBT)})
            state.agenda.add(key, WITHDRAWAL if entry.state == LEAVING else EDIT, now, AGAIN)


def _revived(plain: tuple[object, ...]) -> Shipment:
    shipment = Shipment._make(plain)
    # The ledger knows best where it stands by now.
    return shipment._replace(ancestors=None, prior=shipment.prior and Entry._make(shipment.prior))
