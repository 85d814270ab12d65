"""How an agent is faring, in figures and in words."""

from dataclasses import dataclass
from typing import NamedTuple

from pushsync_plugin.agents.registry import load_agent_type
from pushsync_plugin.cycle.agents import common_settings
from pushsync_plugin.cycle.lease import is_held
from pushsync_plugin.cycle.receiver.version_note import noted_version
from pushsync_plugin.cycle.task import SIGN_OF_LIFE_EVERY
from pushsync_plugin.errors import AgentUnavailable
from pushsync_plugin.host import Host
from pushsync_plugin.storage.agenda import EXPORT, HOST, VISIBILITY
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.runs import Run
from pushsync_plugin.storage.store import Store

TROUBLED_STATES = ("unavailable", "needs confirmation", "failing", "overdue")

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

    @property
    def healthy(self) -> bool:
        return self.state not in TROUBLED_STATES and not self.failed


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
    return [_status(host, store, agent, waiting + asked.get(agent.id, [])) for agent in agents]


def _status(host: Host, store: Store, agent: StoredAgent, in_lanes: list[_Waiting]) -> AgentStatus:
    now, configuration, state = host.now(), agent.configuration, agent.state
    progress, every = state.progress, common_settings(configuration).every
    waiting = in_lanes + _waiting(host, store, agent, now)
    running = is_held(state.lease, now)
    # A job that is at work, or died there, may have more to find.
    backlog = max(sum(each.size for each in waiting), bool(state.lease.token))
    lag = now - min((each.oldest for each in waiting if each.size and each.oldest), default=now)
    silence = now - (progress.seen_at or agent.created_at)
    grace = max(3 * every, _SHORTEST_GRACE)
    overdue = not running and (
        silence > SIGN_OF_LIFE_EVERY + grace
        or (min(lag, silence) > grace and now > progress.retry_at + grace)
    )
    question = _question(host, agent)
    name, summary = _verdict(agent, question, overdue, running, backlog)
    walks = [walk for route, walk in state.agenda.walks(EXPORT) if route.source == HOST]
    last_run = next(iter(state.runs.latest(1)), None)
    if last_run and last_run.notice:
        summary += f" {last_run.notice}"
    if configuration.retiring and name != "removing":
        summary += " It is removed once its receiver is empty. Resume it to keep it."
    stalled = configuration.paused or overdue or configuration.site != host.identity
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
        next_run=None if stalled else max(progress.retry_at, now + every - silence % every),
        seen_at=progress.seen_at,
        failing_since=progress.failing_since,
        error=progress.error or progress.receipt_problem,
        question=question,
        export_progress=(walks[0].done, walks[0].total) if walks else None,
        rebuilding=progress.rebuild is not None,
        audit_progress=progress.audit_checked if progress.audit_wanted else None,
    )


def _waiting(host: Host, store: Store, agent: StoredAgent, now: float) -> list[_Waiting]:
    state, log = agent.state, store.log
    progress = state.progress
    unread = log.hints - progress.hints_read + (log.requested.get(agent.id, 0) > progress.pointer)
    expiries = state.agenda.due(VISIBILITY, now, _EXPIRIES_COUNTED)
    restored = not state.lease.token and noted_version(host, agent.id) > progress.version
    chores = restored + bool(progress.rebuild) + bool(progress.audit_wanted)
    waiting = [
        _Waiting(unread, log.after(progress.pointer, 1)[0][0] / 1e6 if unread else None),
        _Waiting(state.agenda.backlog, state.agenda.oldest()),
        _Waiting(len(expiries), expiries[0][1] if expiries else None),
        _Waiting(state.ledger.awaiting_receipt + state.missing.size + chores, None),
    ]
    if state.flight.value:
        _, since, in_doubt = state.flight.value
        waiting.append(_Waiting(len(in_doubt), since))
    return waiting


def _question(host: Host, agent: StoredAgent) -> str:
    state = agent.state
    if agent.configuration.site != host.identity:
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


def _verdict(
    agent: StoredAgent, question: str, overdue: bool, running: bool, backlog: int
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
    if overdue:
        last_error = f" Its last error: {state.progress.error}" if state.progress.error else ""
        return "overdue", f"No worker has run this agent in time. Start one.{last_error}"
    if cause := state.progress.error or state.progress.receipt_problem:
        return "failing", f"{cause.removesuffix('.')}. Nothing is lost, and it will be tried again."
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
        if state.progress.unconfirmed
        else "Up to date"
    )
    failed = state.failures.size
    return "idle", f"{done}, but {failed:,} failed. See why, and retry." if failed else f"{done}."
