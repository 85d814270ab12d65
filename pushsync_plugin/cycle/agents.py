"""An agent's configuration as one cycle works with it."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

from pushsync_plugin.agents.base import AgentContext, DataSyncAgent
from pushsync_plugin.agents.registry import load_agent_type
from pushsync_plugin.changes import EVENTS, REMOVED
from pushsync_plugin.cycle.callbacks import address_maker
from pushsync_plugin.host import Host, Snapshot
from pushsync_plugin.parsing.rules import Rule, parse_rule
from pushsync_plugin.records import ANONYMOUS, EVERYTHING, Facts, Record
from pushsync_plugin.settings import IAgentSettings, resolve_settings, with_defaults
from pushsync_plugin.storage.agent import Configuration, StoredAgent

_ALL_EVENTS = frozenset(EVENTS)


@dataclass(frozen=True)
class Scope:
    """Which records an agent is to have, and which of their fields."""

    principal: str
    under: frozenset[str]
    outside: frozenset[str]
    rules: tuple[Rule, ...]
    omit: tuple[str, ...]
    since: float | None
    retiring: bool

    @classmethod
    def of(cls, configuration: Configuration) -> Self:
        settings = common_settings(configuration)
        return cls(
            configuration.principal,
            frozenset(() if "*" in settings.under else settings.under),
            frozenset(settings.outside),
            tuple(map(parse_rule, settings.rules)),
            settings.omit,
            configuration.since,
            configuration.retiring,
        )

    @property
    def wants_removals(self) -> bool:
        return all(REMOVED in rule.events for rule in self.rules)

    def covers(self, key: str, facts: Facts) -> bool:
        if self.under and key not in self.under and self.under.isdisjoint(facts.ancestors):
            return False
        if self.outside and not self.outside.isdisjoint((key, *facts.ancestors)):
            return False
        if self.rules and not any(rule.admits_type(facts.type or "") for rule in self.rules):
            return False
        return not self.retiring

    def events(self, record: Record) -> frozenset[str]:
        """What the rules want to hear of this record. Nothing, if it is out of scope."""
        if not self.rules:
            return _ALL_EVENTS
        return frozenset().union(*(rule.events for rule in self.rules if rule.admits(record)))


def common_settings(configuration: Configuration) -> Any:
    """The settings that all agents have, which are known even if the type is unavailable."""
    return SimpleNamespace(**with_defaults(IAgentSettings, configuration.settings))


def standing_of(snapshot: Snapshot, principal: str) -> str | None:
    return "" if principal in (ANONYMOUS, EVERYTHING) else snapshot.standing(principal)


def current_standing(host: Host, principal: str) -> str | None:
    if principal in (ANONYMOUS, EVERYTHING):
        return ""
    with host.snapshot() as snapshot:
        return snapshot.standing(principal)


def build_agent(
    host: Host, stored: StoredAgent, may_send: Callable[[], bool] = lambda: True
) -> DataSyncAgent:
    agent_type = load_agent_type(stored.configuration.type)
    context = AgentContext(stored.name, host.data_dir, may_send, address_maker(host, stored))
    agent = agent_type(resolve_settings(agent_type.schema, stored.configuration.settings), context)
    store = stored._p_jar and host.container(stored._p_jar)["pushsync"]
    from pushsync_plugin.processing import enricher as chains

    agent.enrich = chains.join(host, store, stored.id, agent)  # type: ignore[attr-defined]
    return agent
