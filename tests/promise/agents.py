"""The kinds of receiver that the state machine sends to."""

from pushsync_plugin.changes import Pending, Probe, Receipt
from tests.memory_receiver import RECEIVERS, MemoryAgent, MemoryReceiver


class Receiver(MemoryReceiver):
    def __init__(self):
        super().__init__()
        self.receipts, self.answering = {}, True
        self.identity, self.version, self.drafts = str(id(self)), 0, {}

    def mend(self):
        self.on_push, self.refuses = None, set()
        self.down, self.loses_replies, self.answering = False, False, True

    def apply(self, change):
        self.version = max(self.version, change.version)
        super().apply(change)


class AcknowledgingAgent(MemoryAgent):
    """Its receiver answers later, by receipts."""

    def push(self, changes):
        outcomes = super().push(changes)
        if not isinstance(outcomes, dict):
            return outcomes
        self.receiver.receipts[str(changes[0].version)] = outcomes
        return Pending(str(changes[0].version), within=150)

    def poll(self, tickets):
        receipts = self.receiver.receipts if self.receiver.answering else {}
        return [Receipt(ticket, receipts[ticket]) for ticket in tickets if ticket in receipts]


class IndexAgent(MemoryAgent):
    """Its receiver says who it is, and can be rebuilt."""

    token = None

    @property
    def receiver(self):
        live = RECEIVERS[self.settings.url]
        return live.drafts.get(self.token, live)

    def probe(self):
        return Probe(self.receiver.identity, self.receiver.version)

    def begin_rebuild(self, token):
        if token != self.receiver.identity:
            self.receiver.drafts.setdefault(token, Receiver()).identity = token
        agent = IndexAgent(self.settings, self.context)
        agent.token = token
        return agent

    def finish_rebuild(self, token):
        live = self.receiver
        if draft := live.drafts.pop(token, None):
            live.records, live.identity, live.version = draft.records, token, draft.version
        self.drop_rebuilds()

    def drop_rebuilds(self):
        self.receiver.drafts.clear()


AGENT_TYPES = {"memory": MemoryAgent, "acknowledging": AcknowledgingAgent, "index": IndexAgent}
