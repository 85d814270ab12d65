import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class Terminal:
    """A shell in a copy of examples/flask_site, whose database server runs."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        self.prefer(Path(sys.executable).parent)

    def prefer(self, programs):
        self.environment["PATH"] = f"{programs}{os.pathsep}{self.environment['PATH']}"

    def run(self, script, status=0):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    def follow(self, page):
        """Run the commands that a page of the docs shows."""
        [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
        return self.run(script)


@pytest.fixture
def terminal(tmp_path):
    folder = shutil.copytree(ROOT / "examples/flask_site", tmp_path / "site")
    shutil.copytree(ROOT / "examples", folder / "examples")
    terminal = Terminal(folder)
    command = ["runzeo", "-a", "./wiki.sock", "-f", "wiki.fs"]
    with subprocess.Popen(
        command, cwd=folder, env=terminal.environment, stderr=subprocess.DEVNULL
    ) as server:
        yield terminal
        server.terminate()
