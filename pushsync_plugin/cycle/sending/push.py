"""Renders a flight and hands it to the agent, in a thread, while the job goes on."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.pushing import push, redact
from pushsync_plugin.changes import Change, Outcome, Refused, Unavailable
from pushsync_plugin.cycle.sending.doubt import Flight
from pushsync_plugin.errors import RecordError, describe
from pushsync_plugin.records import Record
from pushsync_plugin.storage.agenda import DOUBT
from pushsync_plugin.storage.ledger import HELD, NOTED

PATIENCE = 20
"""How many time-outs one batch may take in all, before its agent is taken to hang."""


def render(agent: DataSyncAgent, record: Record) -> bytes:
    payload = agent.render(record)
    if len(payload) > (largest := agent.settings.max_record_size):
        raise RecordError(
            f"It has {len(payload):,} bytes, and the limit (max_record_size) is {largest:,}."
        )
    return payload


def start_delivery(agents: Sequence[DataSyncAgent], flight: Flight) -> Future[dict[str, Outcome]]:
    """Push to the live agent and, during a rebuild, to the one for the new index."""
    future: Future[dict[str, Outcome]] = Future()

    def work() -> None:
        try:
            future.set_result(_deliver(agents, flight))
        except BaseException as error:
            future.set_exception(error)

    # A daemon, so that an agent that hangs cannot keep the process from ending.
    threading.Thread(target=work, name="pushsync delivery", daemon=True).start()
    return future


def _deliver(agents: Sequence[DataSyncAgent], flight: Flight) -> dict[str, Outcome]:
    live = agents[0]
    outcomes: dict[str, Outcome] = {}
    changes = []
    for shipment in flight.shipments:
        key, prior = shipment.key, shipment.prior
        record = flight.records.get(key)
        try:
            payload = render(live, record) if record else b""
        except Exception as error:
            outcomes[key] = Refused(redact(live, describe(error)))
            continue
        in_doubt = bool(shipment.reasons & DOUBT or (prior and prior.state not in (HELD, NOTED)))
        remote_id = prior.remote_id if prior else None
        changes.append(
            Change(key, flight.version, record, payload, remote_id, in_doubt, shipment.known)
        )
    if changes:
        outcomes |= push(live, changes)
    for rebuilt in agents[1:]:
        changes = [each for each in changes if not isinstance(outcomes[each.key], Unavailable)]
        for key, outcome in push(rebuilt, changes).items() if changes else ():
            if isinstance(outcome, Unavailable):
                outcomes[key] = outcome
            elif isinstance(outcome, Refused) and not isinstance(outcomes[key], Refused):
                # The live index did take it, and must not keep it unknown to the ledger.
                outcomes[key] = replace(outcome, remote_id=outcomes[key].remote_id or key)
    return outcomes
