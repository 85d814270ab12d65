"""Which records and which of their changes an agent admits: scope, rules and "from now"."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Self

from pushsync_plugin.changes import EVENTS, REMOVED
from pushsync_plugin.cycle.agents import common_settings
from pushsync_plugin.parsing.rules import Rule, parse_rule
from pushsync_plugin.records import Facts, Record
from pushsync_plugin.storage.agent import StoredAgent
from pushsync_plugin.storage.work import Reason

_ALL_EVENTS = frozenset(EVENTS)


@dataclass(frozen=True)
class Admission:
    under: frozenset[str]
    outside: frozenset[str]
    rules: tuple[Rule, ...]
    retiring: bool
    since: float | None
    """For an agent that started from now, that time."""
    admitted: Container[str] = field(compare=False)
    """The older records that have joined such an agent."""

    @classmethod
    def of(cls, stored: StoredAgent) -> Self:
        configuration = stored.configuration
        settings = common_settings(configuration)
        return cls(
            frozenset(() if "*" in settings.under else settings.under),
            frozenset(settings.outside),
            tuple(map(parse_rule, settings.rules)),
            configuration.retiring,
            configuration.since,
            stored.state.admitted,
        )

    @property
    def starts_from_now(self) -> bool:
        return self.since is not None

    @property
    def keeps_deleted(self) -> bool:
        """Whether some rule leaves a deleted record at the receiver."""
        return any(REMOVED not in rule.events for rule in self.rules)

    @property
    def covers_whole_site(self) -> bool:
        takes_any_record = not self.rules or Rule() in self.rules
        return takes_any_record and not (self.under or self.outside)

    def covers_place(self, key: str, ancestors: tuple[str, ...]) -> bool:
        if self.under and key not in self.under and self.under.isdisjoint(ancestors):
            return False
        if self.outside and not self.outside.isdisjoint((key, *ancestors)):
            return False
        return not self.retiring

    def covers(self, key: str, facts: Facts) -> bool:
        if self.rules and not any(rule.admits_type(facts.type or "") for rule in self.rules):
            return False
        return self.covers_place(key, facts.ancestors)

    def events(self, record: Record) -> frozenset[str]:
        """What the rules want to hear of this record. Nothing, if it is out of scope."""
        if not self.rules:
            return _ALL_EVENTS
        return frozenset().union(*(rule.events for rule in self.rules if rule.admits(record)))

    def predates(self, record: Record, reasons: Reason) -> bool:
        """Whether it is older than an agent that started from now, and has not joined it."""
        if self.since is None or Reason.ADMIT in reasons or record.key in self.admitted:
            return False
        return record.modified is None or record.modified.timestamp() < self.since

    def is_new(self, key: str, reasons: Reason) -> bool:
        """False for a record from before the agent's start that is first seen as an edit."""
        if self.since is None or key in self.admitted:
            return True
        return Reason.CREATED in reasons or Reason.EDITED not in reasons
