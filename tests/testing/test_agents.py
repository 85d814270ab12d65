"""The suite passes sound agents of each kind, and fails each planted fault."""

import json
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from pushsync_plugin.agents import DataSyncAgent
from pushsync_plugin.changes import DELIVERED, Delivered, Pending, Receipt, Refused, Unavailable
from pushsync_plugin.testing import AgentConformance, Receiver
from pushsync_plugin.testing.sender import Sender


class Server(Receiver):
    """It picks its own ids, so a repeated create makes a duplicate."""

    settings = {}

    def __init__(self):
        self.rows = {}
        self.created = 0
        self.trouble = None
        self.receipts = []

    def call(self, row_id, record):
        if self.trouble == "outage":
            raise ConnectionError
        if record and self.trouble == record["key"]:
            raise ValueError("not wanted")
        if record is None:
            self.rows.pop(row_id, None)
        else:
            self.created += row_id is None
            row_id = row_id or str(self.created)
            self.rows[row_id] = record
        if self.trouble == "lost replies":
            raise TimeoutError
        return row_id

    def find(self, key):
        return next((row_id for row_id, row in self.rows.items() if row["key"] == key), None)

    def content(self, key):
        return self.rows[self.find(key)]

    def holdings(self):
        return [(row["key"], row["title"]) for row in self.rows.values()]

    @contextmanager
    def refusing(self, key):
        self.trouble = key
        yield
        self.trouble = None

    def outage(self):
        return self.refusing("outage")

    def losing_replies(self):
        return self.refusing("lost replies")


class Sound(DataSyncAgent):
    server = None

    def push(self, changes):
        return {change.key: self.send(change) for change in changes}

    def send(self, change):
        row_id = change.remote_id or (self.server.find(change.key) if change.in_doubt else None)
        try:
            return Delivered(self.server.call(row_id, json.loads(change.payload or "null")))
        except ValueError as error:
            return Refused(str(error))
        except OSError as error:
            return Unavailable(repr(error))


class Polling(Sound):
    def push(self, changes):
        outcomes, ticket = super().push(changes), str(changes[0].version)
        if not any(isinstance(outcome, Unavailable) for outcome in outcomes.values()):
            self.server.receipts += [Receipt(ticket, {k: each}) for k, each in outcomes.items()]
        return Pending(ticket)

    def poll(self, tickets):
        return [receipt for receipt in self.server.receipts if receipt.ticket in tickets]


class TestSound(AgentConformance):
    agent_type = Sound

    @pytest.fixture
    def receiver(self, monkeypatch):
        monkeypatch.setattr(Sound, "server", Server())
        return Sound.server


class TestPolling(TestSound):
    agent_type = Polling


def mistakes(kind, for_what):
    class Mistaken(Sound):
        def send(self, change):
            outcome = super().send(change)
            return for_what if isinstance(outcome, kind) else outcome

    return Mistaken


def distorts(distort):
    class Distorting(Sound):
        def send(self, change):
            return super().send(distort(change))

    return Distorting


class RefusesWholeBatches(Sound):
    def push(self, changes):
        outcomes = super().push(changes)
        return next((each for each in outcomes.values() if isinstance(each, Refused)), outcomes)


class IgnoresWithdrawals(Sound):
    def send(self, change):
        return DELIVERED if change.is_withdrawal else super().send(change)


class NeverSettles(Polling):
    def poll(self, tickets):
        return ()


class GivesReceiptsOnce(Polling):
    def poll(self, tickets):
        arrived, self.server.receipts = self.server.receipts, []
        return arrived


class MiscountsReceipts(Polling):
    def poll(self, tickets):
        return [Receipt(ticket, [DELIVERED]) for ticket in tickets]


class AnswersNothing(Sound):
    def push(self, changes):
        super().push(changes)


class ClaimsVersions(Sound):
    versioned = True


class AlwaysWell(Sound):
    def test(self):
        return "All is well."


class ListsNothing(Sound):
    def listing(self):
        return iter(())


class RebuildsInPlace(Sound):
    def begin_rebuild(self, token):
        return self


class BlamesRecords(mistakes(Unavailable, Refused("down"))):
    def check_acceptance(self, version):
        return None


class KeepsEmptiedFields(Sound):
    def send(self, change):
        if change.remote_id and change.record:
            filled = {name: each for name, each in json.loads(change.payload).items() if each}
            merged = self.server.rows[change.remote_id] | filled
            change = change._replace(payload=json.dumps(merged))
        return super().send(change)


class OverlooksEdits(Sound):
    def essence(self, record):
        return super().essence(replace(record, location=""))


class RendersNoReaders(Sound):
    def render(self, record):
        return super().render(replace(record, readers=()))


class RestrictsBesideThePayload(RendersNoReaders):
    def send(self, change):
        self.server.is_locked = change.record and not change.record.public
        return super().send(change)


class TestReceiverThatShowsOnlyTitles(TestSound):
    agent_type = RestrictsBesideThePayload

    @pytest.fixture(autouse=True)
    def without_content(self, monkeypatch):
        monkeypatch.delattr(Server, "content")

    def test_dropped_readers_are_still_noticed(self, receiver, tmp_path):
        with (
            closing(Sender(RendersNoReaders, {}, tmp_path)) as sender,
            pytest.raises(AssertionError, match="readers are dropped"),
        ):
            self.test_a_restricted_record_says_so(sender, receiver)


def without_readers(change):
    return change._replace(payload=change.payload.replace(b'"group:bygone"', b""))


def garble(change):
    return change._replace(payload=change.payload.decode("latin-1").encode())


FAULTS = {
    "swallows outages": (mistakes(Unavailable, DELIVERED), "an_outage_blames"),
    "swallows lost replies": (mistakes(Unavailable, DELIVERED), "a_lost_reply"),
    "swallows refusals": (mistakes(Refused, DELIVERED), "a_refused_record"),
    "blames records for outages": (BlamesRecords, "an_outage_blames"),
    "drops readers on the way": (distorts(without_readers), "a_restricted_record"),
    "renders no readers": (RendersNoReaders, "a_restricted_record"),
    "keeps emptied fields": (KeepsEmptiedFields, "an_edit_leaves"),
    "overlooks edits of a field": (OverlooksEdits, "an_edit_leaves"),
    "blames the receiver for a record": (mistakes(Refused, Unavailable("no")), "a_refused_record"),
    "refuses whole batches": (RefusesWholeBatches, "a_refused_record"),
    "forgets ids": (distorts(lambda c: c._replace(remote_id=None)), "a_repeated_record"),
    "has no doubts": (distorts(lambda c: c._replace(in_doubt=False)), "a_lost_reply"),
    "withdraws only the confirmed": (distorts(lambda c: c._replace(in_doubt=False)), "a_record_wh"),
    "garbles text": (distorts(garble), "text_and_keys"),
    "ignores withdrawals": (IgnoresWithdrawals, "a_withdrawal_removes"),
    "never settles": (NeverSettles, "a_batch_arrives"),
    "gives receipts once": (GivesReceiptsOnce, "a_receipt_outlives"),
    "accepts in an outage": (mistakes(Unavailable, Pending("t", promised=False)), "an_outage"),
    "miscounts receipts": (MiscountsReceipts, "a_batch_arrives"),
    "answers nothing": (AnswersNothing, "a_batch_arrives"),
    "claims versions": (ClaimsVersions, "a_late_change"),
    "is always well": (AlwaysWell, "a_trial"),
    "lists nothing": (ListsNothing, "a_listing"),
    "rebuilds in place": (RebuildsInPlace, "a_rebuild"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_agent_fails_the_suite_if_it(fault, monkeypatch, tmp_path):
    agent_type, start = FAULTS[fault]
    monkeypatch.setattr(Sound, "server", Server())
    suite = type("Suite", (AgentConformance,), {"agent_type": agent_type})()
    [test] = [getattr(suite, name) for name in dir(suite) if name.startswith(f"test_{start}")]
    with (
        closing(Sender(agent_type, {}, tmp_path, patience=0.05)) as sender,
        pytest.raises((AssertionError, pytest.fail.Exception)),
    ):
        test(sender, Sound.server)


def test_a_subclass_has_just_the_tests_that_apply_to_it():
    class Without(AgentConformance):
        can_refuse = False

    class With(Without):
        can_refuse = True

    assert Without.test_a_refused_record_fails_alone is None
    assert callable(With.test_a_refused_record_fails_alone)
