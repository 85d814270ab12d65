"""A real Indico, with its web server and Celery, used as administrators and editors use it."""

import json

import pytest
import requests
from playwright.sync_api import expect

from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import get, key_of
from tests.hosts.indico.installation import eventually
from tests.hosts.indico.web import Visitor, account, log_in
from tests.receivers.webhook import WebhookReceiver

PAGES = "/admin/plugins/pushsync/"


@pytest.fixture
def running(installation, host):
    installation.configure(SCHEDULED_TASK_OVERRIDE={"pushsync_dispatch": 0.3}, CSP_ENABLED=True)
    with installation.running():
        yield installation
    installation.configure(SCHEDULED_TASK_OVERRIDE={})


@pytest.fixture
def receiver():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.mark.timeout(900)
def test_edits_on_indicos_pages_reach_a_receiver(running, edit, browser, receiver):
    with edit():
        admin, ordinary = account("Admin", is_admin=True), account("Ordinary")
        workshop = make.event("Workshop", make.category("Physics"))
        talks = [make.talk(title, workshop) for title in ("Opening", "Closing")]
        event, opening, closing = map(key_of, (workshop, *talks))
        manage = f"/event/{workshop.id}/manage"

    def arrives(titles):
        eventually(lambda: sorted(r["title"] for r in [*receiver.records.values()]) == titles)

    # Only administrators see the pages, and only monitors with the token see the metrics.
    assert Visitor(running, *ordinary).get(PAGES).status_code == 403
    assert "/login/" in requests.get(running.url + PAGES).url
    wrong = {"Authorization": "Bearer wrong"}
    assert requests.post(f"{running.url}/pushsync/callback/1.2.3").status_code == 404

    page = browser.new_page(base_url=running.url, viewport={"width": 1300, "height": 900})
    log_in(page, *admin).goto("/admin/plugins/")
    page.click(f"a[href='{PAGES}']")
    page.get_by_role("button", name="Enable pushsync").click()
    expect(page.locator("#pushsync nav")).to_be_visible()
    assert requests.get(f"{running.url}/pushsync/metrics", headers=wrong).status_code == 401

    settings = [f"--set={name}={value}" for name, value in receiver.settings.items()]
    running.indico("pushsync", "agent", "add", "public", "webhook", *settings)
    arrives(["Closing", "Opening", "Workshop"])
    page.reload()
    expect(page.locator("#pushsync").get_by_role("link", name="public")).to_be_visible()
    expect(page.get_by_role("link", name="General Settings")).to_be_visible()
    page.close()

    editor = Visitor(running, *admin)
    editor.send("POST", f"{manage}/settings/data", title="Symposium")
    editor.send("POST", f"{manage}/attachments/add/link", title="Site", link_url=running.url)
    editor.send("DELETE", f"{manage}/contributions/{closing.split(':')[1]}")
    arrives(["Opening", "Site", "Symposium"])
    eventually(lambda: receiver.records[opening]["path"][-1]["title"] == "Symposium")
    editor.send("DELETE", f"{manage}/contributions/published")
    arrives(["Site", "Symposium"])

    # With Redis and the receiver down, editing goes on and nothing is lost.
    receiver.status = 503
    running.stop("redis")
    with edit():
        get(event).title = "Congress"
    running.start_redis()
    receiver.status = 204
    arrives(["Congress", "Site"])

    editor = Visitor(running, *admin)
    editor.send("POST", f"{manage}/protection", protection_mode="protected", permissions="[]")
    arrives([])
    [status] = json.loads(running.indico("pushsync", "status", "--json"))
    assert (status["name"], status["backlog"], status["failed"]) == ("public", 0, 0)

    assert "INFO indico.plugin.pushsync" in running.log
    assert "Sending due task pushsync_dispatch" not in running.log
    assert "pushsync_run[" not in running.log

    running.indico("pushsync", "disable", "--yes")
    assert running.sql("SELECT to_regclass('object_state')") == [(None,)]
    editor.send("POST", f"{manage}/settings/data", title="After")
    assert "Enable pushsync" in editor.get(PAGES).text
