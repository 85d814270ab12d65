import json
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from pushsync_plugin.agents.invenio import InvenioAgent
from pushsync_plugin.changes import Delivered, Pending, Refused, Unavailable
from pushsync_plugin.errors import ReceiverError, RecordError, SettingError
from pushsync_plugin.records import PUBLIC, Record
from pushsync_plugin.testing import AgentConformance
from pushsync_plugin.testing.sender import Sender
from tests.receivers.invenio import Invenio

VERSIONS = ["1.0", "1.1", "1.2"]


def talk(key, readers=PUBLIC):
    return Record(key, "contribution", f"Talk {key}", "Its abstract", readers=readers)


@pytest.fixture
def invenio():
    with Invenio() as server:
        yield server


@pytest.fixture
def connect(invenio, tmp_path):
    with ExitStack() as stack:
        yield lambda **typed: stack.enter_context(
            closing(
                Sender(InvenioAgent, invenio.settings | typed, tmp_path, catch_up=invenio.catch_up)
            )
        )


class TestInvenio12(AgentConformance):
    agent_type = InvenioAgent
    version = "1.2"
    names_readers = False

    @pytest.fixture
    def receiver(self, invenio):
        invenio.version = self.version
        invenio.settings["restricted_collection"] = "STAFF"
        return invenio


class TestInvenio11WhoseErrorsAreHttp200(TestInvenio12):
    version = "1.1"


class TestInvenio10WhichNeverCallsBack(TestInvenio12):
    version = "1.0"
    can_refuse = False


def test_a_callback_tells_which_record_failed(invenio, connect):
    invenio.failing = {"b"}
    assert connect().send(talk("a"), talk("b"), "c") == {
        "a": Delivered(),
        "b": Refused("Invenio says: Failed: DOI is not unique"),
        "c": Delivered(),
    }


def test_a_queued_upload_is_pending_until_the_callback(connect):
    sender = connect(callback_timeout="10m")
    sender.patience = 0
    outcome = sender.send(talk("a"))["a"]
    assert isinstance(outcome, Pending)
    assert outcome.within == 600


def test_invenio_1_0_is_not_waited_for(invenio, connect):
    invenio.version = "1.0"
    assert connect().send(talk("a")) == {"a": Delivered("a", confirmed=False)}


@pytest.mark.parametrize(
    ("callbacks", "url"), [("no", "https://example.org/callback"), ("yes", None)]
)
def test_without_a_callback_a_record_is_only_accepted(invenio, connect, callbacks, url):
    sender = connect(callbacks=callbacks)
    sender.context = replace(sender.context, callback_url=lambda ticket: url)
    assert sender.send(talk("a")) == {"a": Delivered("a", confirmed=False)}
    assert invenio.queue[0][1] is None


def test_an_invenio_elsewhere_is_not_asked_to_call_loopback(connect):
    with connect(url="https://invenio.example.org").agent() as agent:
        assert agent._callback_url("ticket") is None


@pytest.mark.parametrize("version", VERSIONS)
def test_a_refused_user_agent_fails_no_record(invenio, connect, version):
    invenio.version = version
    sender = connect(user_agent="curl")
    outcome = sender.send(talk("a"))["a"]
    assert isinstance(outcome, Unavailable)
    assert "useragent cannot use the service" in outcome.reason
    with sender.agent() as agent, pytest.raises(ReceiverError, match="useragent"):
        agent.test()


@pytest.mark.parametrize(
    "canned",
    [
        (200, "<html>Log in. [INFO] about your account</html>"),
        (200, ""),
        (400, "Bad request"),
        (400, "[ERROR] Invalid upload mode."),
        (500, "[INFO] half done"),
        (302, ""),
    ],
)
def test_any_other_reply_is_neither_success_nor_the_records_fault(invenio, connect, canned):
    invenio.canned = canned
    sender = connect()
    assert isinstance(sender.send(talk("a"))["a"], Unavailable)
    with sender.agent() as agent, pytest.raises(ReceiverError):
        agent.test()


def test_the_address_may_be_that_of_the_upload_page(invenio, connect):
    connect(url=f"{invenio.url}/batchuploader/robotupload").send(talk("a"))
    assert list(invenio.records) == ["a"]


def test_a_withdrawal_wipes_the_text(invenio, connect):
    sender = connect()
    sender.send(talk("a"))
    sender.send("a")
    assert invenio.stored["a"] == {"970__a": ["a"], "980__a": ["PUSHSYNC"], "980__c": ["DELETED"]}


def test_a_restricted_record_goes_only_to_a_restricted_collection(invenio, connect):
    secret = talk("b", ("group:staff",))
    with pytest.raises(RecordError, match="restricted_collection"):
        connect().send(secret)
    assert not invenio.files
    connect(restricted_collection="STAFF").send(talk("a"), secret, talk("c", ()))
    collections = {key: record["980__a"] for key, record in invenio.records.items()}
    assert collections == {"a": ["PUSHSYNC"], "b": ["STAFF"], "c": ["STAFF"]}


def test_readers_cannot_be_left_out(connect):
    with pytest.raises(SettingError, match="chooses the collection"):
        connect(omit="readers")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_wrong_collection_fails_only_its_records(invenio, connect, version):
    invenio.version, invenio.collections = version, ["TALKS"]
    sender = connect(collection="TALKS", restricted_collection="STAFF")
    outcomes = sender.send(talk("a"), talk("b", ("user:1",)), talk("c"))
    assert [type(each) for each in outcomes.values()] == [Delivered, Refused, Delivered]
    sender.send("a")
    assert list(invenio.records) == ["c"]
    sender.send(talk("a"))
    assert sorted(invenio.records) == ["a", "c"]


def test_a_new_key_pattern_leaves_no_orphan(invenio, connect):
    sender = connect()
    sender.send(talk("a"), talk("b"), talk("c"))
    sender.settings.key_pattern = ("LOST.{key}",)
    with invenio.losing_replies():
        sender.send(talk("a"))
    sender.settings.key_pattern = ("SITE.{key}",)
    invenio.failing = {"SITE.c"}
    outcomes = sender.send(talk("a"), "b", talk("c"))
    assert [type(each) for each in outcomes.values()] == [Delivered, Delivered, Refused]
    assert list(invenio.records) == ["SITE.a"]


def test_an_old_key_that_invenio_did_not_delete_is_reported(invenio, connect):
    sender = connect()
    sender.send(talk("a"))
    sender.settings.key_pattern = ("SITE.{key}",)
    invenio.failing = {"a"}
    assert "earlier key pattern" in sender.send(talk("a"))["a"].reason


@pytest.mark.parametrize(
    "report",
    [
        [],
        {"nonce": "other-0", "results": [{"success": True}]},
        {"nonce": "t-0"},
        {"nonce": "t-0", "results": [{"recid": 1}]},
        {"nonce": "t-0", "results": [None]},
    ],
)
def test_a_malformed_callback_is_no_receipt(connect, report):
    with connect().agent() as agent, pytest.raises(ValueError, match="callback"):
        agent.read_receipt("t-0", json.dumps(report).encode())
