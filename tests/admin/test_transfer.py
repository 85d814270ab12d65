"""Saving agents' settings to a file, and loading them."""

import io
import json

import pytest
from click.testing import CliRunner

from pushsync_plugin.cli import commands_for
from pushsync_plugin.control.origin import WEB
from pushsync_plugin.control.settings_file import FORMAT, LARGEST_FILE
from pushsync_plugin.control.transfer import load_agents, save_agents
from pushsync_plugin.errors import UsageError
from pushsync_plugin.settings import LEFT_OUT
from tests.admin.client import Admin
from tests.memory_host import MemoryHost
from tests.receivers.webhook import SECRET, WebhookReceiver

GOOD = {"name": "good", "type": "sqlite"}


@pytest.fixture
def other(tmp_path):
    other = MemoryHost(tmp_path / "other")
    other.manager.enable()
    yield other
    other.close()


def file_of(*agents):
    return json.dumps({"format": FORMAT, "agents": agents}).encode()


def upload(host, content, **fields):
    return (
        Admin(host).get("/manage").press("Load", {"file": (io.BytesIO(content), "a.json")} | fields)
    )


def test_settings_move_to_another_site_without_their_secrets(host, admin, other):
    with WebhookReceiver() as hook:
        for site in (host, other):
            site.set_group("staff", ["ann"])
            site.put("talk")
        settings = hook.settings | {"every": 30, "omit": "people, text", "verify_tls": False}
        host.manager.add_agent("hook", "webhook", principal="group:staff", settings=settings)
        index = {"path": "sub/índex.db"}
        host.manager.add_agent("index", "sqlite", settings=index, from_now=True, origin=WEB)
        content = admin.client.get("/admin/pushsync/manage/save").data
        assert SECRET.encode() not in content

        assert "Set its secrets (secret)" in upload(other, content).text
        loaded, index = map(other.manager.describe, ("hook", "index"))
        assert (loaded.paused, loaded.principal) == (True, "group:staff")
        assert loaded.settings.items() >= host.manager.describe("hook").settings.items()
        assert index.settings == {"path": str(other.data_dir / "sub/índex.db")}
        assert index.from_now

        other.manager.resume("hook", empty=True)
        assert "left a secret out" in other.manager.run("hook").error
        other.manager.update_agent("hook", settings={"secret": SECRET})
        other.manager.run("hook")
        assert list(hook.records) == ["talk"]


def test_an_agent_is_replaced_only_on_request_and_its_secret_stays_with_its_address(host):
    with WebhookReceiver() as hook:
        host.manager.add_agent("hook", "webhook", settings=hook.settings)
        content = save_agents(host.manager, ["hook"])
        host.manager.update_agent("hook", settings={"batch": 5})
        assert "stays as it is" in upload(host, content).text
        assert host.manager.describe("hook").settings["batch"] == 5
        upload(host, content, replace="on")
        agent = host.manager.describe("hook")
        assert (agent.settings, agent.secrets) == ({"url": hook.url}, ("secret",))
        upload(host, content.replace(b"/hook", b"/elsewhere"), replace="on")
        agent = host.manager.describe("hook")
        assert (agent.settings["secret"], agent.secrets) == (LEFT_OUT, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_loads(host, encoding):
    load_agents(host.manager, io.BytesIO(file_of(GOOD).decode().encode(encoding)))
    assert host.manager.agent_names() == ["good"]


BAD = {
    "not valid JSON": b'{"format": ',
    "The file is not valid": b"[" * 100_000,
    'needs "format"': b"[]",
    "larger than": bytes(LARGEST_FILE + 1),
    "Expected `object`, got `int`": file_of(GOOD, 7),
    "twice": file_of(GOOD, GOOD | {"name": "GOOD"}),
    "unknown field `setings`": file_of(GOOD, {"name": "b", "type": "sqlite", "setings": {}}),
    "at `$.agents[1].name`": file_of(GOOD, {"name": 1}),
    'Did you mean "token"': file_of(GOOD, {"name": "b", "type": "webhook", "secrets": ["Token."]}),
    "at least 1": file_of(GOOD, GOOD | {"name": "b", "settings": {"batch": 0}}),
    "got `object`": file_of(GOOD, GOOD | {"name": "b", "settings": {"path": {}}}),
    "data folder": file_of(GOOD, GOOD | {"name": "b", "settings": {"path": "../index.db"}}),
    "at most 200": file_of(*(GOOD | {"name": f"a{number}"} for number in range(201))),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_file_names_the_cause_and_loads_nothing(host, message):
    assert message in upload(host, BAD[message]).error("file")
    assert not host.manager.agent_names()


def test_a_type_cannot_be_replaced(host):
    load_agents(host.manager, io.BytesIO(file_of(GOOD)))
    with pytest.raises(UsageError, match="sqlite agent here"):
        load_agents(host.manager, io.BytesIO(file_of(GOOD | {"type": "webhook"})), replace=True)


def test_the_commands_save_and_load_and_a_failure_keeps_the_old_file(host, other, tmp_path):
    def command(site, *words):
        return CliRunner().invoke(commands_for(lambda: site), ["agent", *map(str, words)])

    host.manager.add_agent("index", "sqlite", settings={"batch": 7})
    assert command(host, "save", tmp_path / "a.json").exit_code == 0
    assert command(host, "save", tmp_path / "a.json", "missing").exit_code == 2
    assert "was added" in command(other, "load", tmp_path / "a.json").stdout
    assert other.manager.describe("index").settings == {"batch": 7}


def test_what_this_site_lacks_keeps_no_other_agent_out_and_widens_no_scope(host):
    host.put("talk")
    scoped = GOOD | {"name": "scoped", "settings": {"under": ["gone"]}}
    staff = GOOD | {"name": "staff", "principal": "group:gone"}
    text = upload(host, file_of(scoped, staff, {"name": "new", "type": "nothing"}, GOOD)).text
    assert "It names gone, which this site lacks" in text
    assert '"staff" was not loaded. No group "gone"' in text
    assert '"new" was not loaded. No agent type' in text
    assert host.manager.agent_names() == ["good", "scoped"]
    host.manager.resume("scoped")
    assert host.manager.run("scoped").sent == 0


def test_an_agent_that_is_being_removed_is_not_said_to_stay(host):
    host.manager.add_agent("good", "sqlite")
    host.manager.remove_agent("good", withdraw=True, wait=False)
    assert "is being removed" in upload(host, file_of(GOOD)).text


def test_the_broker_moves_with_the_agents_and_can_be_removed(host, other):
    broker = {"settings": {"url": "amqp://127.0.0.1:5672", "username": "site"}}
    saved = {"format": FORMAT, "agents": [GOOD], "broker": broker | {"secrets": ["password"]}}
    upload(host, json.dumps(saved).encode())
    content = Admin(host).client.get("/admin/pushsync/manage/save").data
    assert "broker was loaded. Set its secrets (password)" in upload(other, content).text
    page = Admin(other).get().follow("Extractors").follow("Change the broker")
    assert page.value("setting-username") == "site"
    assert "No broker yet" in page.press("Remove the broker and its password").text
