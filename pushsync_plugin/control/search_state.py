"""Whether search is on, and whether its index can serve."""

from collections.abc import Iterator
from dataclasses import dataclass

from pushsync_plugin.control.freshness import freshness, stalled_edits_wait
from pushsync_plugin.cycle.looking.admission import Admission
from pushsync_plugin.host import Host
from pushsync_plugin.parsing.rules import parse_rule
from pushsync_plugin.records import ANONYMOUS, EVERYTHING
from pushsync_plugin.storage.agent import Configuration, StoredAgent
from pushsync_plugin.storage.store import Store

LONGEST_WAIT = 60.0
FAILURE_COUNTS_FOR = 300.0


def switch_name(agent: StoredAgent) -> str:
    """The annex that marks the agent which serves. It goes with the agent, and search is off."""
    return f"search:{agent.id}"


def failure_name(agent: StoredAgent) -> str:
    """The annex with the time, the machine and the cause of the engine's last failure."""
    return f"search-failure:{agent.id}"


@dataclass(frozen=True)
class SearchState:
    agent: str | None = None
    """None while search is off."""
    obstacle: str | None = None
    """Why the engine is not asked at all."""
    failure: str | None = None
    """Why it lately failed a visitor, in any process. Each search still tries it."""
    rights_waiting: bool = False
    """The index has yet to learn of a change of rights, or may hold what the site does not."""
    all_public: bool = False
    """The index holds only public records, and does not say so of each."""

    @property
    def on(self) -> bool:
        return self.agent is not None

    @property
    def serving(self) -> bool:
        return self.on and not self.obstacle

    @property
    def fallback(self) -> str | None:
        """Why the host's own search steps in although search is on."""
        return self.obstacle or self.failure

    @property
    def sentence(self) -> str:
        if not self.on:
            return "Search is off, so the site searches by itself."
        if self.fallback:
            return f"Search is on, but for now the site searches by itself. {self.fallback}"
        return f'Search is on, and the agent "{self.agent}" answers.'


def lacks_readers(configuration: Configuration) -> bool:
    return "readers" in configuration.settings.get("omit", ())


def skips_changes(configuration: Configuration) -> bool:
    rules = map(parse_rule, configuration.settings.get("rules", ()))
    return not all(rule.follows_every_change for rule in rules)


def unfitness(agent: StoredAgent) -> str | None:
    """What keeps it from serving until an administrator acts."""
    configuration = agent.configuration
    if configuration.retiring:
        return f'The agent "{agent.name}" is being removed.'
    if skips_changes(configuration):
        return (
            f'The agent "{agent.name}" does not follow every change, so its index may hold text '
            "that the site no longer has. Take the events out of its rules."
        )
    if lacks_readers(configuration) and configuration.principal != ANONYMOUS:
        return (
            f'The agent "{agent.name}" omits "readers", so it cannot serve restricted records. '
            "Let it send them, or let it read as anonymous."
        )
    return None


def limits_of(agent: StoredAgent) -> Iterator[str]:
    """What a search in its index will not find."""
    name, configuration = agent.name, agent.configuration
    if configuration.principal != EVERYTHING:
        yield f'"{name}" reads as {configuration.principal}, so nothing else will be found.'
    if configuration.since is not None:
        yield (
            f'"{name}" started from now, so older records are found only after '
            f'"pushsync export {name}".'
        )
    if not Admission.of(agent).covers_whole_site:
        yield f'"{name}" covers only a part of the site, so nothing else will be found.'
    if omitted := [field for field in configuration.settings.get("omit", ()) if field != "readers"]:
        yield f'"{name}" omits {", ".join(omitted)}, so that is neither searched nor shown.'
    if configuration.paused:
        yield f'"{name}" is paused, so its index takes no changes until you resume it.'


def serving_agent(store: Store) -> StoredAgent | None:
    names = store.annexes.keys(min="search:", max="search;")
    return next(filter(None, (store.agents.get(store.annexes[name]) for name in names)), None)


def state_of(host: Host, store: Store) -> SearchState:
    if (agent := serving_agent(store)) is None:
        return SearchState()
    fresh, name = freshness(host, store, agent), agent.name
    obstacle = unfitness(agent)
    if not obstacle and not fresh.filled:
        obstacle = f'The agent "{name}" has not finished filling its index.'
    if not obstacle and fresh.rights_wait > LONGEST_WAIT:
        obstacle = f'A change of rights has waited for the agent "{name}" for over a minute.'
    if not obstacle and stalled_edits_wait(host, store, agent) > LONGEST_WAIT:
        obstacle = f'Edits have waited for over a minute, and the agent "{name}" is not at work.'
    failed_at, _, cause = store.annexes.get(failure_name(agent), (0.0, "", None))
    failure = cause if host.now() - failed_at < FAILURE_COUNTS_FOR else None
    rights_waiting = fresh.rights_wait > 0 or fresh.may_hold_strays
    return SearchState(name, obstacle, failure, rights_waiting, lacks_readers(agent.configuration))
