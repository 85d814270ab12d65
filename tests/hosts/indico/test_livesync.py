"""Migration from the real livesync and citadel plugins, against the Citadel stand-in."""

import json

import pytest
import requests

from pushsync_plugin.control.manager import DataSyncAgentManager
from pushsync_plugin.errors import PushSyncError, UsageError
from pushsync_plugin.hosts.indico import livesync
from tests.hosts.indico import editing as make
from tests.hosts.indico.editing import PROTECTED, key_of
from tests.hosts.indico.installation import Installation, eventually
from tests.hosts.indico.manual import arguments_of, printed, settings_of
from tests.hosts.indico.web import Visitor, account
from tests.receivers.citadel import Citadel

ID_MAP = "SELECT citadel_id FROM plugin_citadel.id_map"


@pytest.fixture
def citadel(installation, host):
    with Citadel() as citadel:
        for module, name, value in (
            ("citadel", "search_backend_url", f"{citadel.url}/"),
            ("citadel", "search_backend_token", citadel.token),
            ("citadel", "max_file_size", 3),
            ("livesync", "excluded_categories", [{"id": "1"}]),
        ):
            installation.sql(
                "INSERT INTO indico.settings (module, name, value)"
                f" VALUES ('plugin_{module}', '{name}', '{json.dumps(value)}')"
            )
        installation.sql(
            "INSERT INTO plugin_livesync.agents"
            " VALUES (DEFAULT, 'citadel', 'C', false, now(), '{}')"
        )
        yield citadel


@pytest.fixture
def all_three(installation, host):
    """The same site, with the plugins that the guide says must stay."""
    storage = {"default": f"fs:{installation.folder / 'archive'}"}
    plugins = ("livesync", "citadel", "pushsync")
    with Installation(
        installation.postgres,
        installation.database,
        plugins=plugins,
        port=installation.port,
        STORAGE_BACKENDS=storage,
    ) as site:
        yield site


def titles(citadel):
    return {int(number): held["_data"]["title"] for number, held in citadel.held().items()}


@pytest.mark.timeout(900)
def test_a_site_moves_over_and_back_with_no_duplicate_and_no_gap(all_three, citadel, edit, host):
    with edit():
        admin, reader = account("Admin", is_admin=True), account("Reader")
        make.event("Excluded beam", make.category("Excluded"))
        physics = make.category("Physics")
        workshop = make.event("Workshop beam", physics)
        secret = make.event("Secret beam", physics, protection_mode=PROTECTED)
        secret.update_principal(make.User.query.filter_by(first_name="Reader").one(), True)
        talk, doomed = make.talk("Talk beam", workshop), make.talk("Doomed beam", workshop)
        make.subtalk("Part beam", talk)
        make.attachment("Slides beam", make.folder("Folder", talk))
        make.note("<p>Minutes beam</p>", secret)
        manage, doomed = f"/event/{workshop.id}/manage", doomed.id
        assert key_of(physics) == "category:2"
    all_three.indico("livesync", "initial-export", "1")
    all_three.indico("citadel", "upload")
    before = titles(citadel)
    all_three.start_web()
    editor = Visitor(all_three, *admin)
    editor.send("DELETE", f"{manage}/contributions/{doomed}")
    editor.send("POST", f"{manage}/settings/data", title="Symposium beam")

    manager = DataSyncAgentManager(host)
    said = all_three.indico("pushsync", "migrate-from-livesync", "--dry-run")
    assert "their ids in Citadel: 7" in said
    assert "livesync's queue: 2" in said
    assert citadel.token not in said
    assert not manager.enabled

    all_three.indico("pushsync", "migrate-from-livesync")
    editor.send("POST", f"{manage}/attachments/add/link", title="Link beam", link_url=all_three.url)
    assert not manager.run("citadel").error
    renamed = {"Workshop beam": "Symposium beam"}
    kept = {n: renamed.get(title, title) for n, title in before.items() if title != "Doomed beam"}
    assert titles(citadel) == kept | {max(titles(citadel)): "Link beam"}
    assert manager.describe("citadel").settings["max_file_size"] == 3 * 2**20
    assert all_three.sql("SELECT count(*) FROM plugin_livesync.queues") == [(0,)]

    def search_box(visitor):
        kinds = ["event", "contribution", "subcontribution", "attachment", "event_note"]
        reply = visitor.get("/search/api/search", q="beam", type=kinds)
        assert reply.ok, all_three.log
        return sorted(hit["title"] for hit in reply.json()["results"])

    everything = sorted(titles(citadel).values())
    assert search_box(Visitor(all_three, *reader)) == everything
    assert search_box(editor) == [title for title in everything if title != "Secret beam"]

    before = titles(citadel)
    said = all_three.indico("pushsync", "return-to-livesync")
    assert sorted(number for (number,) in all_three.sql(ID_MAP)) == sorted(before)
    all_three.indico(*said.splitlines()[1].split()[1:])
    assert titles(citadel) == before
    assert manager.agent_names() == []


@pytest.mark.timeout(900)
def test_a_site_leaves_citadel_by_the_guide_with_search_at_each_step(
    all_three, host, edit, citadel
):
    with edit():
        make.event("Excluded", make.category("Excluded"))
        make.event("Workshop beam", make.category("Physics"))
    all_three.indico("livesync", "initial-export", "1")
    all_three.configure(PLUGIN_PUSHSYNC_DATA_DIR=str(host.data_dir))

    def finds():
        reply = requests.get(f"{all_three.url}/search/api/search?q=beam&type=event").json()
        assert [hit["title"] for hit in reply["results"]] == ["Workshop beam"]
        return reply

    lines = printed("migrating-from-livesync.md", "Leaving Citadel")
    code = [line for line in lines if line.startswith(("PLUGINS", "indico", "DROP"))]
    both, enable, add, _status, alone, switch, *drops = code
    all_three.configure(**settings_of(both))
    all_three.start_web()
    for line in (enable, add):
        all_three.indico(*arguments_of(line))
    assert not DataSyncAgentManager(host).run("search").error
    with pytest.raises(AssertionError, match='"citadel" has the search box'):
        all_three.indico(*arguments_of(switch))
    assert finds()["total"] == 1

    all_three.stop("web")
    all_three.configure(**settings_of(alone))
    all_three.start_web()
    assert finds()["total"] == -1
    all_three.indico(*arguments_of(switch))
    for statement in drops:
        all_three.sql(statement)
    eventually(lambda: "category" in finds().get("aggregations", ()))


def test_a_migration_that_meets_a_running_livesync_finishes_later(app, host, citadel, installation):
    with app.app_context():
        locks = livesync.make_scoped_cache("task-locks")
        locks.set("indico_livesync.task.scheduled_update", True)
        with pytest.raises(PushSyncError, match="in the middle of a run"):
            livesync.take_over(host, livesync.plan_takeover(host), "citadel")
        assert DataSyncAgentManager(host).describe("citadel").paused
        locks.delete("indico_livesync.task.scheduled_update")
    livesync.take_over(host, livesync.plan_takeover(host), "citadel")
    assert not DataSyncAgentManager(host).describe("citadel").paused
    with pytest.raises(UsageError, match="livesync has no Citadel agent"):
        livesync.plan_takeover(host)
