import subprocess
import sys
from contextlib import closing

from ZODB import DB


def test_a_database_that_the_running_site_has_locked_is_explained(tmp_path):
    (tmp_path / "mysite.py").write_text("import ZODB\nZODB.DB('Data.fs')\n")
    command = [sys.executable, "-m", "pushsync_plugin", "--host", "flask:mysite:app", "status"]
    with closing(DB(str(tmp_path / "Data.fs"))):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "through ZEO" in line) == (1, True)
