from contextlib import closing, contextmanager
from datetime import datetime

import pytest

from pushsync_plugin.agents.webhook import WebhookAgent
from pushsync_plugin.changes import DELIVERED, Refused
from pushsync_plugin.errors import ReceiverError
from pushsync_plugin.records import PUBLIC, Record
from pushsync_plugin.testing import AgentConformance, Receiver
from pushsync_plugin.testing.sender import Sender
from tests.receivers.webhook import WebhookReceiver


class Hook(Receiver):
    def __init__(self, server):
        self.server, self.settings = server, server.settings

    def content(self, key):
        return self.server.records[key]

    def holdings(self):
        return [(key, record["title"]) for key, record in self.server.records.items()]

    def outage(self):
        return self._with("status", 503)

    def refusing(self, key):
        return self._with("refused", {key})

    def losing_replies(self):
        return self._with("loses_replies", True)

    @contextmanager
    def _with(self, name, value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.server, name, value)
            yield


@pytest.fixture
def server():
    with WebhookReceiver() as server:
        yield server


@pytest.fixture
def sender_with(server, tmp_path):
    return lambda **typed: closing(Sender(WebhookAgent, server.settings | typed, tmp_path))


class TestWebhook(AgentConformance):
    agent_type = WebhookAgent

    @pytest.fixture
    def receiver(self, server):
        return Hook(server)


def test_the_body_is_as_documented(server, sender_with):
    with sender_with(omit="people") as sender:
        sender.send(Record("k1", "event", "Zürich", readers=PUBLIC), "k2", version=17)
    [body] = server.batches
    assert datetime.fromisoformat(body.pop("timestamp")).tzinfo
    record = body["data"][0].pop("record")
    assert (record["type"], record["title"], record["readers"]) == (
        "event",
        "Zürich",
        ["anonymous"],
    )
    assert "people" not in record
    assert body == {
        "type": "records.changed",
        "data": [
            {"action": "upsert", "key": "k1", "version": 17},
            {"action": "delete", "key": "k2", "version": 17},
        ],
    }


def test_one_bad_record_is_found_in_few_requests_each_with_its_own_id(server, sender_with):
    server.refused = {"k40"}
    with sender_with() as sender:
        outcomes = sender.send(*(Record(f"k{n}", "event") for n in range(64)))
    assert isinstance(outcomes.pop("k40"), Refused)
    assert outcomes.keys() == server.records.keys()
    assert len({each["webhook-id"] for each in server.headers}) == len(server.headers) == 14


@pytest.mark.parametrize(
    ("typed", "verified_with"),
    [
        ("whsec_c2VjcmV0MQ== ", b"secret1"),
        ("whsec_c2VjcmV0MQ", b"secret1"),
        ("c2VjcmV0MQ==", "whsec_c2VjcmV0MQ=="),
        ("password", "password"),
        ("password", b"password"),
        ("geheimes Wört", "geheimes Wört".encode()),
    ],
)
def test_a_secret_verifies_however_the_receiver_reads_it(server, sender_with, typed, verified_with):
    server.secret = verified_with
    with sender_with(secret=typed) as sender:
        assert sender.send("k") == {"k": DELIVERED}


def test_with_no_secret_nothing_is_signed(server, sender_with):
    server.secret = None
    with sender_with() as sender, sender.agent() as agent:
        assert "unsigned" in agent.test()
    assert "webhook-id" in server.headers[0]
    assert "webhook-signature" not in server.headers[0]


def test_a_trial_finds_a_wrong_secret(sender_with):
    with (
        sender_with(secret="wrong") as sender,
        sender.agent() as agent,
        pytest.raises(ReceiverError, match="credentials"),
    ):
        agent.test()
