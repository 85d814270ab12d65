"""An agent type whose receiver is a dictionary, with faults that tests switch on."""

from dataclasses import dataclass, field

import orjson
from zope import schema

from pushsync_plugin.agents import DataSyncAgent
from pushsync_plugin.agents.registry import register_agent_type
from pushsync_plugin.changes import DELIVERED, Held, Refused, Unavailable
from pushsync_plugin.settings import IAgentSettings

RECEIVERS = {}


@dataclass
class MemoryReceiver:
    records: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    refuses: set = field(default_factory=set)
    down: bool = False
    loses_replies: bool = False
    listable: bool = True
    on_push: object = None
    """Called with the changes first. An outcome that it returns is the answer."""

    @property
    def traffic(self):
        """Every key that came, with a minus before a withdrawal."""
        return ["-" * c.is_withdrawal + c.key for batch in self.batches for c in batch]

    def apply(self, change):
        if change.is_withdrawal:
            self.records.pop(change.key, None)
        else:
            self.records[change.key] = orjson.loads(change.payload)

    def take(self, changes):
        if self.on_push and (outcome := self.on_push(changes)):
            return outcome
        if self.down:
            return Unavailable("The receiver is down.")
        self.batches.append(list(changes))
        outcomes = {}
        for change in changes:
            if "-" * change.is_withdrawal + change.key in self.refuses:
                outcomes[change.key] = Refused("It is not welcome.")
            else:
                self.apply(change)
                outcomes[change.key] = DELIVERED
        return Unavailable("No answer.", unanswered=True) if self.loses_replies else outcomes


class IMemorySettings(IAgentSettings):
    url = schema.TextLine(title="Address")
    secret = schema.Password(title="Secret", required=False)


class MemoryAgent(DataSyncAgent):
    title = "A dictionary"
    schema = IMemorySettings

    @property
    def receiver(self):
        return RECEIVERS[self.settings.url]

    def push(self, changes):
        return self.receiver.take(changes)

    def check_acceptance(self, version):
        """Its refusals are always the record's fault, and a trial would show in the traffic."""

    def listing(self):
        if not self.receiver.listable:
            return None
        return iter([Held(key, orjson.dumps(r)) for key, r in self.receiver.records.items()])


def attach(host, name="search", agent_type="memory", principal="anonymous", options=(), **settings):
    """Add an agent, and return its receiver. `options` are those of `add_agent`."""
    register_agent_type("memory", MemoryAgent)
    receiver = RECEIVERS[name] = MemoryReceiver()
    settings = {"url": name, **settings}
    host.manager.add_agent(
        name, agent_type, principal=principal, settings=settings, **dict(options)
    )
    return receiver


def filled(host, **options):
    """The receiver of a new agent "search" after its first export, with no traffic noted yet."""
    receiver = attach(host, **options)
    host.manager.run("search")
    receiver.batches.clear()
    return receiver
