"""A receiver that refuses everything has an outage, and only bad records fail."""

from contextlib import closing

import pytest

from pushsync_plugin.agents import AgentContext, DataSyncAgent
from pushsync_plugin.agents.citadel import CitadelAgent
from pushsync_plugin.agents.http import HttpAgent, HttpBatchAgent
from pushsync_plugin.agents.invenio import InvenioAgent
from pushsync_plugin.agents.pushing import push
from pushsync_plugin.agents.webhook import WebhookAgent
from pushsync_plugin.changes import DELIVERED, Change, Delivered, Refused, Unavailable
from pushsync_plugin.errors import ReceiverError
from pushsync_plugin.records import PUBLIC, Record
from pushsync_plugin.settings import resolve_settings
from pushsync_plugin.testing.sender import Sender
from tests.receivers.citadel import Citadel
from tests.receivers.invenio import Invenio
from tests.receivers.webhook import SECRET, WebhookReceiver


def talks(count):
    return [Record(f"k{n}", "event", "A talk", readers=PUBLIC) for n in range(count)]


def kinds(outcomes):
    return {type(outcome) for outcome in outcomes.values()}


def send(agent_type, settings, tmp_path, *items):
    with closing(Sender(agent_type, settings, tmp_path, patience=0)) as sender:
        return sender.send(*items)


@pytest.fixture
def hook():
    with WebhookReceiver() as hook:
        hook.bad_signature_status = 400
        yield hook


class BatchAddOn(HttpBatchAgent):
    def send(self, changes):
        return self.request("POST", "", b"{}").outcome()


class OneByOneAddOn(HttpAgent):
    def push(self, changes):
        return {each.key: self.request("POST", "", b"{}").outcome() for each in changes}


@pytest.mark.parametrize("count", [1, 1000])
@pytest.mark.parametrize("agent_type", [WebhookAgent, BatchAddOn, OneByOneAddOn])
def test_refusing_everything_is_an_outage_of_a_few_requests(hook, tmp_path, agent_type, count):
    assert kinds(send(agent_type, {"url": hook.url}, tmp_path, *talks(count))) == {Unavailable}
    assert hook.turned_away <= 5


def test_a_wrong_signing_secret_is_named_and_its_outage_ends_by_itself(host, hook):
    for number in range(100):
        host.put(f"k{number}")
    host.manager.add_agent("hook", "webhook", settings=hook.settings)
    hook.secret = b"another"
    assert '"secret"' in host.manager.run("hook").error
    with host.manager.open_agent("hook") as agent, pytest.raises(ReceiverError, match='"secret"'):
        agent.test()
    assert host.manager.status()[0].failed == 0
    hook.secret = SECRET
    host.manager.run("hook")
    assert len(hook.records) == 100


@pytest.mark.parametrize("count", [1, 8])
def test_a_batch_of_only_bad_records_fails(hook, tmp_path, count):
    hook.refused = {talk.key for talk in talks(count)}
    assert kinds(send(WebhookAgent, hook.settings, tmp_path, *talks(count))) == {Refused}


def test_citadel_that_refuses_every_document_fails_no_record(tmp_path):
    writes = []
    with Citadel() as citadel:
        citadel.before = lambda method, path, body: method == "POST" and (writes.append(1) or 400)
        settings = citadel.settings | {"threads": 1}
        assert kinds(send(CitadelAgent, settings, tmp_path, *talks(200))) == {Unavailable}
    assert len(writes) <= 5


def test_the_trial_leaves_nothing_in_citadel(tmp_path):
    with Citadel() as citadel:
        citadel.before = lambda method, path, body: b"A talk" in body and 400
        assert kinds(send(CitadelAgent, citadel.settings, tmp_path, *talks(1))) == {Refused}
        assert (citadel.calls["DELETE"], citadel.documents) == (1, {})


@pytest.mark.parametrize("version", ["1.0", "1.2"])
def test_a_collection_that_invenio_does_not_allow_fails_no_record(tmp_path, version):
    with Invenio(version, collections=("THESES",)) as invenio:
        outcomes = send(InvenioAgent, invenio.settings, tmp_path, *talks(200))
    assert kinds(outcomes) == {Unavailable}
    assert '"collection"' in outcomes["k0"].reason
    assert len(invenio.files) <= 5


class TakesOnlyWithdrawals(DataSyncAgent):
    def push(self, changes):
        if any(each.record for each in changes):
            return Refused("No such pipeline.", remote_id="7")
        return DELIVERED

    def check_acceptance(self, version):
        raise ReceiverError("No such pipeline.")


def test_what_must_go_is_not_held_up_by_a_receiver_that_takes_no_records(tmp_path):
    settings = resolve_settings(DataSyncAgent.schema, {})
    agent = TakesOnlyWithdrawals(settings, AgentContext("a", tmp_path))
    changes = [*(Change(talk.key, 1, talk) for talk in talks(2)), Change("gone", 1)]
    outcomes = push(agent, changes, exposed={"k1"})
    assert [*map(type, outcomes.values())] == [Unavailable, Refused, Delivered]
    assert outcomes["k0"].remote_id == outcomes["k1"].remote_id == "7"


def test_a_copy_whose_readers_narrowed_goes_though_no_record_is_taken(host, hook, monkeypatch):
    host.put("edited")
    host.put("protected")
    host.manager.add_agent("hook", "webhook", principal="everything", settings=hook.settings)
    host.manager.run("hook")
    send = WebhookAgent.send
    monkeypatch.setattr(WebhookAgent, "check_acceptance", TakesOnlyWithdrawals.check_acceptance)
    monkeypatch.setattr(
        WebhookAgent,
        "send",
        lambda self, changes: (
            Refused("No.") if any(each.record for each in changes) else send(self, changes)
        ),
    )
    host.change("edited", title="New")
    host.protect("protected", ["group:staff"])
    host.manager.run("hook")
    assert list(hook.records) == ["edited"]
    assert [each.key for each in host.manager.failed("hook")] == ["protected"]
