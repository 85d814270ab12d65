"""The invenio agent under the real cycle."""

import pytest

from tests.receivers.invenio import Invenio


@pytest.fixture
def invenio(host):
    def call_back(url, body):
        assert host.manager.receive_callback(url.rpartition("/")[2], body)

    host.callback_url = "http://localhost/callback"
    host.put("a")
    host.put("b")
    with Invenio() as server:
        server.call_back = call_back
        host.manager.add_agent("cds", "invenio", settings=server.settings)
        yield server


def settle(host, invenio):
    for _ in range(3):
        assert not host.manager.run("cds").error
        invenio.catch_up()
    assert host.manager.status("cds")[0].backlog == 0
    return sorted(invenio.records), [each.key for each in host.manager.failed("cds")]


def test_records_are_pending_until_the_callback_says_which_failed(host, invenio):
    invenio.failing = {"a"}
    host.manager.run("cds")
    assert host.manager.status("cds")[0].pending == 2
    assert settle(host, invenio) == (["b"], ["a"])


def test_invenio_1_0_leaves_no_backlog_and_gets_nothing_twice(host, invenio):
    invenio.version = "1.0"
    assert settle(host, invenio) == (["a", "b"], [])
    assert "accepted" in host.manager.status("cds")[0].summary
    host.skew += 3601
    assert host.manager.run("cds").sent == 0


def test_a_callback_that_the_reply_did_not_announce_is_heeded(host, invenio, monkeypatch):
    upload = invenio.upload
    monkeypatch.setattr(invenio, "upload", lambda *request: (upload(*request)[0], "[INFO] Queued"))
    invenio.failing = {"a"}
    assert settle(host, invenio) == (["b"], ["a"])


def test_an_upload_that_is_never_reported_is_sent_again(host, invenio):
    host.manager.run("cds")
    invenio.queue.clear()
    host.skew += 3601
    assert settle(host, invenio) == (["a", "b"], [])


def test_an_invenio_that_cannot_reach_the_site_is_waited_for_only_once(host, invenio):
    reachable, invenio.call_back = invenio.call_back, lambda url, body: None
    host.manager.run("cds")
    host.skew += 3601
    assert settle(host, invenio) == (["a", "b"], [])
    host.put("c")
    assert settle(host, invenio) == (["a", "b", "c"], [])
    assert "accepted" in host.manager.status("cds")[0].summary
    host.skew += 3601
    assert host.manager.run("cds").sent == 0

    invenio.call_back = reachable
    host.put("d")
    settle(host, invenio)
    host.put("e")
    host.manager.run("cds")
    assert host.manager.status("cds")[0].pending == 1


def test_a_bare_info_line_and_no_callback_leave_no_backlog(host, invenio):
    invenio.canned = 200, "[INFO] Queued"
    assert host.manager.run("cds").sent == 2
    status = host.manager.status("cds")[0]
    assert (status.backlog, status.pending) == (0, 0)
    host.skew += 3601
    assert host.manager.run("cds").sent == 0


def test_a_record_that_becomes_restricted_is_withdrawn_until_it_has_a_collection(host, invenio):
    host.manager.update_agent("cds", principal="everything")
    assert settle(host, invenio) == (["a", "b"], [])
    host.protect("a", ["group:staff"])
    assert settle(host, invenio) == (["b"], ["a"])
    host.manager.update_agent("cds", settings={"restricted_collection": "STAFF"})
    assert settle(host, invenio) == (["a", "b"], [])
    assert invenio.records["a"]["980__a"] == ["STAFF"]


def test_a_restricted_update_that_fails_in_the_queue_leaves_no_public_copy(host, invenio):
    settings = {"restricted_collection": "STAFF"}
    host.manager.update_agent("cds", principal="everything", settings=settings)
    settle(host, invenio)
    host.protect("a", ["group:staff"])
    host.manager.run("cds")
    invenio.failing = {"a"}
    invenio.catch_up()
    invenio.failing = set()
    assert settle(host, invenio) == (["b"], ["a"])


def test_a_new_key_pattern_moves_every_record(host, invenio):
    settle(host, invenio)
    host.manager.update_agent("cds", settings={"key_pattern": "SITE.{key}"})
    host.delete("b")
    assert settle(host, invenio) == (["SITE.a"], [])
