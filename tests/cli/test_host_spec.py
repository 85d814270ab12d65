import subprocess
import sys
from contextlib import closing

import click
from click.testing import CliRunner
from ZODB import DB

from pushsync_plugin.cli import commands_for


def test_a_database_that_the_running_site_has_locked_is_explained(tmp_path):
    (tmp_path / "mysite.py").write_text("import ZODB\nZODB.DB('Data.fs')\n")
    command = [sys.executable, "-m", "pushsync_plugin", "--host", "flask:mysite:app", "status"]
    with closing(DB(str(tmp_path / "Data.fs"))):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "through ZEO" in line) == (1, True)


def test_inside_a_hosts_command_line_a_hint_is_spelled_as_it_is_typed_there(host):
    host.manager.disable()
    outer = click.Group("indico", [commands_for(lambda: host)])
    assert '"indico pushsync enable"' in CliRunner().invoke(outer, ["pushsync", "status"]).output
    assert '"indico pushsync agent add"' in CliRunner().invoke(outer, ["pushsync", "enable"]).output
