"""What one contestant does, inside the process of its own Indico. Start-up is never timed."""

import gc
import os
import pty
import resource
import time
from contextlib import redirect_stderr

from indico.core import signals
from indico.core.db import db
from indico.core.plugins import plugin_engine
from indico.modules.categories.operations import update_category_protection
from indico.modules.events.contributions.operations import update_contribution
from indico.web.flask.app import make_app

from pushsync_plugin.control.manager import DataSyncAgentManager
from tests.hosts.indico import editing as make

app = None


def start(config):
    global app
    os.environ["INDICO_CONFIG"] = config
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    app = make_app()


def timed(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def add_category():
    with make.Editor(app)():
        return make.category("Conferences").id


def _request(edit):
    """An editor's request, without the routing and the rendering that every side would share."""
    with make.Editor(app)():
        make.log_in(make.User.get_system_user())
        edit()
        signals.core.after_process.send()


def edit_talks(ids, title):
    def edit(number):
        update_contribution(make.Contribution.get(number), {"title": f"{title} {number}"})

    return [timed(_request, lambda number=number: edit(number)) for number in ids]


def protect(category_id, protected=True):
    data = {"protection_mode": make.PROTECTED if protected else make.INHERITING}
    return timed(_request, lambda: update_category_protection(make.Category.get(category_id), data))


def _manager():
    return DataSyncAgentManager(plugin_engine.get_plugin("pushsync", app).host)


def add_agent(name, agent_type, settings, **options):
    _manager().enable()
    _manager().add_agent(name, agent_type, principal="everything", settings=settings, **options)


def remove_agent(name):
    _manager().remove_agent(name)


def run_agent(name):
    gc.collect()  # What start-up and earlier steps left is no cost of this one, on either side.
    began = time.perf_counter()
    run = _manager().run(name)
    assert not run.error, run
    return time.perf_counter() - began


def add_livesync_agent(settings):
    from indico_citadel.plugin import CitadelPlugin
    from indico_livesync.models.agents import LiveSyncAgent

    with make.Editor(app)():
        CitadelPlugin.settings.set("search_backend_url", f"{settings['url']}/")
        CitadelPlugin.settings.set("search_backend_token", settings["token"])
        make.add(LiveSyncAgent(backend_name="citadel", name="Citadel"))


def run_livesync(*arguments):
    from indico_livesync.cli import cli

    gc.collect()
    with (
        open(pty.openpty()[1], "w") as terminal,
        redirect_stderr(terminal),  # livesync sends nothing unless stderr is a terminal.
        app.app_context(),
        plugin_engine.get_plugin("livesync").plugin_context(),
    ):
        seconds = timed(cli.main, arguments, standalone_mode=False)
        db.session.commit()
    return seconds
