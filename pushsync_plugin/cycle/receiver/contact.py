"""What the job asks of a receiver apart from sending: who it is, and its receipts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pushsync_plugin.agents.base import DataSyncAgent
from pushsync_plugin.agents.pushing import redact
from pushsync_plugin.changes import Delivered, Probe, Receipt, Refused
from pushsync_plugin.cycle.intake import requests
from pushsync_plugin.cycle.sending.receipts import acknowledge
from pushsync_plugin.storage.agent import RunningState, StoredAgent

STRAYS_REMAIN = (
    "A receiver that cannot be listed, such as a webhook, may still hold records that were made "
    'after the backup. To remove them, empty it and run "pushsync agent set NAME --new-receiver".'
)


@dataclass(frozen=True)
class Survey:
    probe: Probe | None
    noted_version: int
    receipts: dict[str, Any]
    problem: str


def survey(agent: DataSyncAgent, state: RunningState, noted_version: int, probe: bool) -> Survey:
    receipts, problems = {}, []
    if state.tickets.size:
        tickets = dict(state.tickets.items())
        for receipt in agent.poll(list(tickets)):
            if receipt.problem:
                problems.append(redact(agent, receipt.problem))
            if receipt.ticket in tickets:
                answers = plain_answers(agent, receipt)
                open_keys = (shipment[0] for shipment in tickets[receipt.ticket].value[1])
                if isinstance(answers, list) or any(key in answers for key in open_keys):
                    receipts[receipt.ticket] = answers
    more = f" {len(problems) - 1} more cannot be read either." if len(problems) > 1 else ""
    problem = problems[0] + more if problems else ""
    return Survey(agent.probe() if probe else None, noted_version, receipts, problem)


def plain_answers(agent: DataSyncAgent, receipt: Receipt) -> Any:
    """A receipt's outcomes in the form that `settle.acknowledge` takes, and that can be stored."""

    def plain(outcome: Delivered | Refused) -> tuple[str | None, str | None]:
        refusal = redact(agent, outcome.reason) if isinstance(outcome, Refused) else None
        return refusal, outcome.remote_id

    if isinstance(receipt.outcomes, Mapping):
        return {key: plain(outcome) for key, outcome in receipt.outcomes.items()}
    return [plain(outcome) for outcome in receipt.outcomes]


def is_remarkable(found: Survey, state: RunningState) -> bool:
    replaced = found.probe is not None and found.probe.identity != state.progress.receiver
    news = bool(found.receipts) or found.problem != state.progress.receipt_problem
    return news or replaced or _restored(found, state) is not None


def act_on(found: Survey, stored: StoredAgent, now: float) -> str:
    """Return what an administrator should know of it."""
    state, progress, probe = stored.state, stored.state.progress, found.probe
    notice = ""
    if found.problem != progress.receipt_problem:
        progress.receipt_problem = found.problem
    for ticket, answers in found.receipts.items():
        acknowledge(state, ticket, answers, now)
    if restored := _restored(found, state):
        notice = f"{restored} was restored from a backup, so all is sent again. {STRAYS_REMAIN}"
        progress.version = max(progress.version, found.noted_version, probe.version if probe else 0)
        progress.delivered_version = 0
        requests.adopt(state, now)
    if probe and probe.identity != progress.receiver:
        if progress.receiver is not None:
            notice = "The receiver's index was deleted or replaced, so it is refilled."
            requests.reconfigured(state, now, resend=True)
        if probe.version:
            requests.remove_strays(state, now)  # Another agent filled it.
        progress.receiver, progress.delivered_version = probe.identity, 0
    return notice


def _restored(found: Survey, state: RunningState) -> str | None:
    progress, probe = state.progress, found.probe
    if max(found.noted_version, probe.version if probe else 0) > progress.version:
        return "The database"
    if probe and probe.identity == progress.receiver:
        return "The receiver" if 0 < probe.version < progress.delivered_version else None
    return None
