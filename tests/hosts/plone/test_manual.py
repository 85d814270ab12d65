"""The commands and the code of Plone's pages in the manual, as printed."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from AccessControl.users import nobody
from zope.component import getGlobalSiteManager

from pushsync_plugin.hosts.plone.interfaces import IRecordHook
from pushsync_plugin.hosts.plone.sites import inside
from pushsync_plugin.records import ANONYMOUS
from tests.hosts.plone.instance import BIN, eventually, free_port, rest

ROOT = Path(__file__).parents[3]


def blocks(page, language):
    text = (ROOT / "docs/hosts" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.outside
def test_the_first_page_leads_to_a_search_that_works(instance):
    install, switch_on, start, search = blocks("plone.md", "sh")[:4]
    shutil.copytree(ROOT, instance.home / "pushsync", ignore=shutil.ignore_patterns(".*"))
    ini, port = instance.home / "etc/zope.ini", str(free_port())
    ini.write_text(ini.read_text().replace("8080", port))
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    shell = {"cwd": instance.home, "env": environment}

    def run(commands, check=True):
        command = ["bash", "-ec", commands.replace("8080", port)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=check, **shell)

    # This environment has the package already, so pip only works out what it would install.
    assert "Would install pushsync" in run(f"{install.strip()} --dry-run").stdout
    assert 'Added the agent "search"' in run(switch_on).stdout
    with instance.process("bash", "-c", f"exec {start}", **shell):
        eventually(lambda: run(search, check=False).returncode, 0, within=120)
        site = f"http://127.0.0.1:{port}/Plone"
        rest(site, "POST", "", **{"@type": "Document", "title": "Travel policies"})
        rest(site, "POST", "travel-policies/@workflow/publish")
        eventually(lambda: json.loads(run(search).stdout)["total"], 1)


def test_the_examples_for_add_ons_work(editor, job):
    grants, hook, signal = blocks("plone-records.md", "python")
    kept, vetoed = editor.add("kept"), editor.add("vetoed", subject=("internal",))
    job.new_hints()
    with editor.editing() as site, inside(site, nobody):
        names = {"portal": site, "folder": site["kept"]}
        exec("\n".join([grants, hook, signal]), names)
    assert (names["grants"], job.new_hints()[0].key) == ({ANONYMOUS, "role:Anonymous"}, kept)
    registration = names["Campus"](), IRecordHook, "campus"
    getGlobalSiteManager().registerUtility(*registration)
    try:
        records = job.ask("load", [kept, vetoed], ANONYMOUS)
    finally:
        getGlobalSiteManager().unregisterUtility(*registration)
    assert {key: record.extra["campus"] for key, record in records.items()} == {kept: "main"}
