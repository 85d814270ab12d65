"""From the web a secret reaches only its own address, and no page or file shows a token."""

import json

import pytest
from click.testing import CliRunner

from pushsync_plugin.cli import commands_for
from pushsync_plugin.parsing.addresses import hide_tokens, without_tokens
from tests.admin.test_transfer import file_of, upload
from tests.receivers.webhook import SECRET, WebhookReceiver

VARIABLE = "env:PUSHSYNC_HOOK_SECRET"
TOKEN = "s3cr3t-t0ken"


@pytest.fixture
def hook(host, monkeypatch):
    monkeypatch.setenv("PUSHSYNC_HOOK_SECRET", SECRET)
    host.put("talk")
    with WebhookReceiver() as hook:
        host.manager.add_agent("hook", "webhook", settings={"url": hook.url, "secret": VARIABLE})
        yield hook


@pytest.mark.parametrize("button", ["Test connection", "Save"])
@pytest.mark.parametrize("retyped", [VARIABLE, ""])
def test_a_variable_does_not_follow_a_change_of_address(admin, hook, button, retyped):
    fields = {"setting-url": f"{hook.url}/other", "setting-secret": retyped}
    page = admin.get("/agents/hook/settings").press(button, fields)
    assert "Only the command line" in page.error("setting-secret")


def test_a_new_agent_has_a_variable_only_at_the_address_that_has_it(host, admin, hook):
    def test(url):
        fields = {"name": "new", "setting-url": url, "setting-secret": VARIABLE}
        return admin.get("/add/webhook").press("Test connection", fields)

    assert "Only the command line" not in test(hook.url).text
    assert "Only the command line" in test(f"{hook.url}/other").error("setting-secret")
    host.manager.remove_agent("hook")
    assert "Only the command line" in test(hook.url).error("setting-secret")


def test_the_broker_gets_no_variable_from_the_web(admin, hook):
    url = hook.url.replace("http:", "amqp:")
    fields = {"setting-url": url, "setting-password": VARIABLE}
    page = admin.get("/extractors/broker").press("Test and save", fields)
    assert "Only the command line" in page.error("setting-password")


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("removed", [True, False])
def test_a_loaded_file_takes_no_variable_elsewhere(host, hook, named, removed):
    if removed:
        host.manager.remove_agent("hook")
    settings = {"url": f"{hook.url}/other"} | ({"secret": VARIABLE} if named else {})
    agent = {"name": "hook", "type": "webhook", "settings": settings, "secrets": ["secret"]}
    assert "Set its secrets (secret)" in upload(host, file_of(agent), replace="on").text
    assert host.manager.describe("hook").settings["secret"] != VARIABLE


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://example.org/hook?token=abcdef&x=1", "https://example.org/hook?token=***&x=***"),
        ("https://example.org/hook?abcdef", "https://example.org/hook?***"),
        ("https://example.org/?key=abcdef==", "https://example.org/?key=***"),
        ("https://example.org/T1/abcdef0123456789ABCDEF/x", "https://example.org/T1/***/x"),
        ("https://example.org/abcdef01-89ab-4def-8123-456789abcdef", "https://example.org/***"),
        ("https://example.org/site-search-2024-production", None),
    ],
)
def test_an_address_is_shown_without_its_tokens(address, shown):
    assert without_tokens(address) == (shown or address)
    assert "abcdef" not in hide_tokens(address, f"No answer from {address}.")


def test_a_token_in_an_address_is_kept_but_never_shown_or_saved(host, admin):
    url = f"http://127.0.0.1/hook?token={TOKEN}"
    host.manager.add_agent("hook", "webhook", settings={"url": url, "secret": SECRET}, paused=True)
    form = admin.get("/agents/hook/settings")
    saved = admin.client.get("/admin/pushsync/manage/save").text
    assert TOKEN not in form.html + saved + form.press("Save", {"setting-batch": "5"}).html
    upload(host, saved.encode(), replace="on")
    with host.manager.open_agent("hook") as agent:
        assert agent.settings.url == url

    moved = {"setting-url": "http://127.0.0.1/other?token=***"}
    page = admin.get("/agents/hook/settings").press("Save", moved)
    assert "Type the whole address" in page.error("setting-url")
    host.manager.remove_agent("hook")
    assert "Set its secrets (url, secret)" in upload(host, saved.encode()).text
    assert json.loads(saved)["agents"][0]["settings"]["url"].endswith("?token=***")


def test_no_error_or_log_has_the_token_of_an_address(host, admin, caplog):
    caplog.set_level("INFO")
    host.put("talk")
    with WebhookReceiver() as hook:
        hook.status = 503
        host.manager.add_agent("hook", "webhook", settings={"url": f"{hook.url}?token={TOKEN}"})
        assert host.manager.run("hook").error
        pages = [admin.get("/agents/hook/settings").press("Test connection")]
        pages += [admin.get(path, key="talk") for path in ("", "/agents/hook/runs", "/explain")]
        shown = CliRunner().invoke(commands_for(lambda: host), ["agent", "show", "hook"]).output
    assert "?token=***" in shown
    assert TOKEN not in shown + caplog.text + "".join(page.html for page in pages)
