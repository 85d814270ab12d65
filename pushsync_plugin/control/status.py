"""How an agent is faring, in figures and in words."""

from dataclasses import dataclass
from typing import NamedTuple

from pushsync_plugin.agents.registry import load_agent_type
from pushsync_plugin.control.receivers import rivals
from pushsync_plugin.cycle.agents import common_settings, is_in_a_copy, type_of
from pushsync_plugin.cycle.lease import is_held
from pushsync_plugin.cycle.receiver.audit_report import last_report
from pushsync_plugin.cycle.receiver.contact import shared_receiver
from pushsync_plugin.cycle.receiver.version_note import read_note
from pushsync_plugin.cycle.task import SIGN_OF_LIFE_EVERY
from pushsync_plugin.errors import AgentUnavailable
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.runs import Run
from pushsync_plugin.storage.store import Store
from pushsync_plugin.storage.work import Source, Timer, Urgency

TROUBLED_STATES = ("unavailable", "needs confirmation", "needs attention", "failing", "overdue")

_DEATHS_THAT_ARE_NO_CHANCE = 2
_SHORTEST_GRACE = 5.0
_EXPIRIES_COUNTED = 1_000


@dataclass(frozen=True)
class AgentStatus:
    name: str
    type: str
    principal: str
    state: str
    """One of TROUBLED_STATES, or paused, removing, running, waiting or idle."""
    summary: str
    """The state in a sentence, with what to do about it."""
    pointer: int
    backlog: int
    """Changes and records still to look at. A walk whose size is not known yet counts as one."""
    failed: int
    pending: int
    """Records that wait for an acknowledgement. They are part of the backlog."""
    records: int
    """Records that the receiver has confirmed, and that are not withdrawn."""
    lag_seconds: float
    last_run: Run | None
    next_run: float | None
    seen_at: float | None
    failing_since: float | None
    error: str
    question: str
    """What an administrator is asked to confirm."""
    export_progress: tuple[int, int | None] | None
    """Keys done, and roughly how many there are, while an export, sweep or rebuild walks."""
    rebuilding: bool
    audit_progress: int | None
    failed_unheeded: int = 0
    """The failed records that are losses, and that nobody has dismissed."""
    successor: str | None = None
    """For an agent that looks after an old address, the one that has moved on."""

    @property
    def healthy(self) -> bool:
        return self.state not in TROUBLED_STATES and not self.failed_unheeded


class _Waiting(NamedTuple):
    size: int
    oldest: float | None


def statuses(host: Host, store: Store, agents: list[StoredAgent]) -> list[AgentStatus]:
    waiting = [_Waiting(*host.outbox_waiting())]
    for lane in store.lanes.in_use():
        if lane is not store.lanes.requests and lane.waiting:
            waiting.append(_Waiting(lane.waiting, next(lane.unread())[1]))
    asked: dict[str, list[_Waiting]] = {}
    for _, at, request in store.lanes.requests.unread():
        asked.setdefault(request[1], []).append(_Waiting(1, at))
    rival_of = rivals(host, store)
    return [
        _status(host, store, agent, waiting + asked.get(agent.id, []), rival_of.get(agent.name))
        for agent in agents
    ]


def _status(
    host: Host, store: Store, agent: StoredAgent, in_lanes: list[_Waiting], rival: str | None
) -> AgentStatus:
    now, configuration, state = host.now(), agent.configuration, agent.state
    progress, every = state.progress, common_settings(configuration).every
    waiting = in_lanes + _waiting(host, store, agent, now)
    running = is_held(state.lease, now)
    # A job that is at work, or died there, may have more to find.
    backlog = max(sum(each.size for each in waiting), bool(state.lease.token))
    lag = now - min((each.oldest for each in waiting if each.size and each.oldest), default=now)
    silence = now - (state.lease.seen_at or agent.created_at)
    grace = max(3 * every, _SHORTEST_GRACE)
    overdue = not running and (
        silence > SIGN_OF_LIFE_EVERY + grace
        or (min(lag, silence) > grace and now > state.backoff.retry_at + grace)
    )
    question = _question(host, agent)
    name, summary = _verdict(agent, question, _concern(agent, rival), overdue, running, backlog)
    walks = [
        walk for route, walk in state.agenda.walks(Urgency.EXPORT) if route.source is Source.HOST
    ]
    last_run = next(iter(state.runs.latest(1)), None)
    if last_run and last_run.notice:
        summary += f" {last_run.notice}"
    if configuration.retiring and name != "removing":
        summary += " It is removed once its receiver is empty. Resume it to keep it."
    if configuration.successor:
        summary += (
            f' It looks after the old receiver of "{configuration.successor}", and empties it once '
            "the new one is filled. If the old one is gone for good, remove this agent."
        )
    stalled = configuration.paused or overdue or is_in_a_copy(host, agent)
    agent_type = type_of(configuration)
    are_losses = agent_type is None or agent_type.failures_are_losses
    return AgentStatus(
        name=agent.name,
        type=configuration.type,
        principal=configuration.principal,
        state=name,
        summary=summary,
        pointer=progress.pointer,
        backlog=backlog,
        failed=state.failures.size,
        pending=state.ledger.awaiting_receipt,
        records=state.ledger.confirmed,
        lag_seconds=round(max(0.0, lag), 3),
        last_run=last_run,
        next_run=None if stalled else max(state.backoff.retry_at, now + every - silence % every),
        seen_at=state.lease.seen_at,
        failing_since=state.backoff.failing_since,
        error=state.backoff.error or state.receipts.problem,
        question=question,
        export_progress=(walks[0].done, walks[0].total) if walks else None,
        rebuilding=state.rebuild.token is not None,
        audit_progress=state.audits.checked if state.audits.is_wanted else None,
        failed_unheeded=(state.failures.size - state.failures.dismissed) * are_losses,
        successor=configuration.successor,
    )


def _waiting(host: Host, store: Store, agent: StoredAgent, now: float) -> list[_Waiting]:
    state, log = agent.state, store.log
    progress = state.progress
    unread = log.hints - progress.hints_read + (log.requested.get(agent.id, 0) > progress.pointer)
    expiries = state.agenda.due(Timer.VISIBILITY, now, _EXPIRIES_COUNTED)
    restored = not state.lease.token and read_note(host, agent.id).version > progress.version
    agent_type = type_of(agent.configuration)
    unmet = bool(agent_type and agent_type.can_probe() and not progress.finished_revision)
    unknown = restored or state.contact.needs_takeover or (unmet and not state.contact.identity)
    upkeep = unknown + bool(state.rebuild.token) + state.audits.is_wanted
    waiting = [
        _Waiting(unread, log.after(progress.pointer, 1)[0][0] / 1e6 if unread else None),
        _Waiting(state.agenda.backlog, state.agenda.oldest()),
        _Waiting(len(expiries), expiries[0][1] if expiries else None),
        _Waiting(state.ledger.awaiting_receipt + state.missing.size + upkeep, None),
    ]
    if batch := state.in_doubt:
        waiting.append(_Waiting(len(batch.keys), batch.since))
    return waiting


def _question(host: Host, agent: StoredAgent) -> str:
    state = agent.state
    if is_in_a_copy(host, agent):
        return (
            f'The agent was set up on "{agent.configuration.site}", and this site is '
            f'"{host.identity}". It looks like a copy, so nothing is sent. If the site has moved, '
            "or the agent now points at a receiver of its own, confirm it."
        )
    if state.too_many_missing:
        return (
            f"{state.missing.size:,} of {state.ledger.size:,} records are gone from the site with "
            "no logged cause. Confirm to delete them at the receiver too."
        )
    return ""


def _concern(agent: StoredAgent, rival: str | None) -> str:
    state = agent.state
    if rival:
        return shared_receiver(rival)
    if (report := last_report(state)) and report.is_open:
        return f'An audit found differences. {report} Run "pushsync audit {agent.name} --repair".'
    if state.rebuild.given_up:
        _, why = state.rebuild.given_up
        return f'{why} Rebuild again, or run "pushsync rebuild {agent.name} --cancel".'
    return ""


def _verdict(
    agent: StoredAgent, question: str, concern: str, overdue: bool, running: bool, backlog: int
) -> tuple[str, str]:
    configuration, state = agent.configuration, agent.state
    try:
        load_agent_type(configuration.type)
    except AgentUnavailable as error:
        return "unavailable", f"{error} Its backlog is kept."
    if question:
        return "needs confirmation", question
    if configuration.paused:
        return (
            "paused",
            "Paused. Changes are kept, and nothing is sent or withdrawn until it resumes.",
        )
    if (
        deaths := state.backoff.deaths + bool(state.lease.token and not running)
    ) >= _DEATHS_THAT_ARE_NO_CHANCE:
        return "failing", (
            f"Its job has died {deaths} times in a row, perhaps for want of memory. See the "
            "worker's log. Nothing is lost, and it goes on with smaller batches."
        )
    if overdue:
        last_error = f" Its last error: {state.backoff.error}" if state.backoff.error else ""
        return "overdue", f"No worker has run this agent in time. Start one.{last_error}"
    if cause := state.backoff.error or state.receipts.problem:
        return "failing", f"{cause.removesuffix('.')}. Nothing is lost, and it will be tried again."
    if concern:
        return "needs attention", concern
    if configuration.retiring:
        return "removing", f"Emptying the receiver: {state.ledger.size:,} records to go."
    if running:
        return "running", "A cycle is running."
    if backlog and backlog == state.ledger.awaiting_receipt:
        return "waiting", f"{backlog:,} records wait for the receiver's acknowledgement."
    if backlog:
        return "waiting", "Changes wait for the next cycle."
    done = (
        "All changes were accepted. The receiver does not confirm that it stored them"
        if state.receipts.never_come
        else "Up to date"
    )
    failed = state.failures.size
    return "idle", f"{done}, but {failed:,} failed. See why, and retry." if failed else f"{done}."
